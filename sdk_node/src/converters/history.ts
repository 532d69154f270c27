/** The history that an eval gives, as each framework's own messages. */
import type { TurnInput } from "../agent.js";
import { chatMessages, type HistoryCall } from "../history.js";
import { stringifyJson } from "../json.js";
import { UiMessage } from "./ui-message.js";

/** The AI SDK's model messages. */
export function modelMessages({ history = [] }: TurnInput): object[] {
  return history.flatMap(({ role, text, toolCalls }): object[] => {
    if (toolCalls.length === 0) return [{ role, content: text }];
    const calls = toolCalls.map((call) => ({ type: "tool-call", ...named(call), input: call.input ?? {} }));
    const results = toolCalls.map((call) => ({
      type: "tool-result",
      ...named(call),
      output: { type: call.status === "completed" ? "text" : "error-text", value: outputText(call) },
    }));
    return [
      { role, content: [...textParts(text), ...calls] },
      { role: "tool", content: results },
    ];
  });
}

/** The messages of a `useChat` page. Their tools are dynamic, since an endpoint refuses others that it lacks. */
export function uiMessages({ history = [] }: TurnInput): UiMessage[] {
  return history.map(({ role, text, toolCalls }) => {
    const calls = toolCalls.map((call) => ({
      type: "dynamic-tool",
      ...named(call),
      input: call.input ?? {},
      ...(call.status === "completed"
        ? { state: "output-available", output: call.output ?? "" }
        : { state: "output-error", errorText: outputText(call) }),
    }));
    return new UiMessage(role, [...textParts(text), ...calls]);
  });
}

/** The input items of the OpenAI Agents SDK. */
export function agentItems({ history = [] }: TurnInput): object[] {
  const names = new Map(
    history.flatMap(({ toolCalls }) => toolCalls.map(({ callId, name }) => [callId, name])),
  );
  return chatMessages(history).flatMap((message): object[] => {
    const { role, content: text } = message;
    if (message.role === "tool") {
      const { tool_call_id: callId } = message;
      return [
        { type: "function_call_result", callId, name: names.get(callId), status: "completed", output: text },
      ];
    }
    if (message.role !== "assistant") return [message];
    const said = text ? [{ role, status: "completed", content: [{ type: "output_text", text }] }] : [];
    const calls = message.tool_calls ?? [];
    return [...said, ...calls.map((call) => ({ type: "function_call", callId: call.id, ...call.function }))];
  });
}

/** pi's messages. They name no model, so pi treats them as it does another provider's. */
export function piMessages({ history = [] }: TurnInput): object[] {
  const timestamp = Date.now();
  const nothing = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const usage = { ...nothing, totalTokens: 0, cost: { ...nothing, total: 0 } };
  return history.flatMap(({ role, text, toolCalls }): object[] => {
    if (role !== "assistant") return [{ role, content: text, timestamp }];
    const calls = toolCalls.map(({ callId: id, name, input }) => ({
      type: "toolCall",
      id,
      name,
      arguments: input ?? {},
    }));
    const results = toolCalls.map((call) => ({
      role: "toolResult",
      ...named(call),
      content: [{ type: "text", text: outputText(call) }],
      isError: call.status !== "completed",
      timestamp,
    }));
    const about = {
      api: "",
      provider: "",
      model: "",
      usage,
      stopReason: calls.length > 0 ? "toolUse" : "stop",
    };
    return [{ role, content: [...textParts(text), ...calls], ...about, timestamp }, ...results];
  });
}

/** Refuses a history. Dropping it would grade the agent on a conversation that it never got. */
export function noHistory({ history }: TurnInput, agent: string): void {
  if (history?.length)
    throw new TypeError(`${agent} cannot start from a history. Remove acceptsHistory from the adapter.`);
}

function named({ callId, name }: HistoryCall): object {
  return { toolCallId: callId, toolName: name };
}

function textParts(text: string): { type: string; text: string }[] {
  return text ? [{ type: "text", text }] : [];
}

function outputText({ output }: HistoryCall): string {
  return typeof output === "string" ? output : stringifyJson(output ?? undefined);
}

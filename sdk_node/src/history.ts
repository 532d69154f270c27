/** The earlier messages that an eval can start a session from. */
import type { CallStatus } from "./events.js";
import { stringifyJson } from "./json.js";

/** An earlier tool call, together with its result. */
export interface HistoryCall {
  /** Never empty, and unique within the history. */
  callId: string;
  name: string;
  /** The call's arguments, as any JSON value, or `undefined` if they are unknown. */
  input?: unknown;
  /** What the tool returned, or `undefined` if it returned nothing. */
  output?: unknown;
  status: CallStatus;
}

/** An earlier message of the conversation. */
export interface HistoryMessage {
  role: "system" | "user" | "assistant";
  /** It may be empty if there are calls. */
  text: string;
  /** The calls that the assistant made after `text`. */
  toolCalls: HistoryCall[];
}

/** A tool call in OpenAI's Chat Completions API. */
export interface ChatToolCall {
  id: string;
  type: "function";
  function: { name: string; arguments: string };
}

/** A message in OpenAI's Chat Completions API. */
export type ChatMessage =
  | { role: "system"; content: string }
  | { role: "user"; content: string }
  | { role: "assistant"; content: string | null; tool_calls?: ChatToolCall[] }
  | { role: "tool"; tool_call_id: string; content: string };

/**
 * Converts `input.history` to the `messages` of OpenAI's Chat Completions API. Each call's result follows its
 * message, as a `tool` message. Arguments and results that are not text become JSON text. That format has no
 * place for a call's status.
 */
export function chatMessages(history: readonly HistoryMessage[] = []): ChatMessage[] {
  return history.flatMap(({ role, text, toolCalls }): ChatMessage[] => {
    if (toolCalls.length === 0) return [{ role, content: text }];
    const calls = toolCalls.map(({ callId, name, input }): ChatToolCall => ({
      id: callId,
      type: "function",
      function: { name, arguments: asText(input) || "{}" },
    }));
    const results = toolCalls.map(({ callId, output }): ChatMessage => ({
      role: "tool",
      tool_call_id: callId,
      content: asText(output),
    }));
    return [{ role: "assistant", content: text || null, tool_calls: calls }, ...results];
  });
}

function asText(value: unknown): string {
  return typeof value === "string" ? value : stringifyJson(value ?? undefined);
}

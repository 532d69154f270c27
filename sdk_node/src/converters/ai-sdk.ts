/** The AI SDK's `streamText` and `generateText`, and the agents built on them. */
import type { AgentContext, Turn, TurnInput } from "../agent.js";
import { AiParts, aiTokens, type AiUsage, type Approval, type Part } from "./ai-parts.js";
import type { ConverterOptions } from "./base.js";
import { modelMessages } from "./history.js";
import { base64, list, messageOf, text } from "./values.js";

interface ModelPart extends Part {
  toolCall: { toolCallId: string };
  error: unknown;
  usage?: AiUsage;
  response?: { modelId?: string };
}

interface Message {
  role: string;
  content: { type: string; toolCallId: string; output: { type: string; value?: unknown; reason?: string } }[];
}

type Later<T> = T | PromiseLike<T>;

/** Version 7 has the first name of each pair, and version 6 the second. */
interface Result {
  stream?: AsyncIterable<unknown>;
  fullStream?: AsyncIterable<unknown>;
  responseMessages?: Later<Message[]>;
  response: Later<{ messages: Message[] }>;
  steps: (Pick<ModelPart, "usage" | "response"> & { content: unknown[] })[];
  finishReason: string;
  output?: unknown;
}

const NO_OBJECT = "AI_NoObjectGeneratedError";

/** Takes the parts of a result's stream. */
export class AiSdk extends AiParts<ModelPart> {
  /**
   * Runs one turn. `start` gets the conversation as model messages, this turn's prompt or approvals included,
   * and returns what `streamText`, `generateText` or an agent's `stream` or `generate` does.
   */
  static async run(
    input: TurnInput,
    ctx: AgentContext,
    start: (call: {
      messages: never[];
      abortSignal: AbortSignal;
      allowSystemInMessages?: true;
    }) => Later<object>,
    options?: ConverterOptions,
  ): Promise<Turn> {
    const converter = new AiSdk(ctx, options);
    const approvals = converter.settle(input);
    if (!approvals) return converter.end();
    const { history } = ctx.session;
    history.commit(
      input.responses.length > 0
        ? [answers(approvals)]
        : [...modelMessages(input), ...denials(approvals), prompt(input)],
    );
    // Only an eval's history has system messages, which the AI SDK refuses by default.
    const allowed = history.get<Message>().some(({ role }) => role === "system") && {
      allowSystemInMessages: true as const,
    };
    try {
      const result = (await start({
        messages: history.get(),
        abortSignal: ctx.signal,
        ...allowed,
      })) as Result;
      await converter.#take(result);
      history.commit(await messagesOf(result));
      await converter.#output(result);
    } catch (error) {
      converter.#threw(error);
    }
    return converter.end();
  }

  /** Reads a finished or streaming result, for an adapter that keeps the history itself. */
  async convert(result: object): Promise<Turn> {
    try {
      await this.#take(result as Result);
      await this.#output(result as Result);
    } catch (error) {
      this.#threw(error);
    }
    return this.end();
  }

  protected override reduce(part: ModelPart): void {
    const hints = { name: part.toolName, input: part.input };
    switch (part.type) {
      case "text":
        return this.say("message", part.text);
      case "reasoning":
        return this.say("thinking", part.text);
      case "tool-call":
        return this.called(part);
      case "tool-result":
        return part.preliminary ? undefined : this.returned(part.toolCallId, "completed", part.output, hints);
      case "tool-error":
        return this.returned(part.toolCallId, "failed", messageOf(part.error), hints);
      case "tool-approval-request":
        return this.asked(part, part.toolCall.toolCallId);
      case "tool-approval-response":
        return part.approved ? undefined : this.reject(part.toolCall.toolCallId, part.reason);
      case "finish-step":
        super.reduce(part);
        return this.count(part.response?.modelId, { ...aiTokens(part.usage), requests: 1 });
      case "error":
        return this.broke(part.error);
      default:
        super.reduce(part);
    }
  }

  async #take(result: Result): Promise<void> {
    const stream = result.stream ?? result.fullStream;
    if (stream) return this.drain(stream);
    // What came of the approvals is in no step, only in the message before the first.
    const [first] = await messagesOf(result);
    for (const part of first?.role === "tool" ? list(first.content) : [])
      this.reading(() => this.#resumed(part));
    for (const { content, usage, response } of list(result.steps)) {
      for (const part of list(content)) this.feed(part);
      this.feed({ type: "finish-step", usage, response: { modelId: response?.modelId } });
    }
    this.feed({ type: "finish", finishReason: result.finishReason });
  }

  #resumed({ type, toolCallId, output }: Message["content"][number]): void {
    if (type !== "tool-result") return this.unknown("part", type);
    if (output.type === "execution-denied") return this.reject(toolCallId, output.reason);
    this.returned(toolCallId, text(output.type).startsWith("error") ? "failed" : "completed", output.value);
  }

  async #output(result: Result): Promise<void> {
    if ((await Promise.resolve(result.finishReason)) !== "stop") return;
    const output = await result.output;
    if (typeof output !== "string") this.data = output;
  }

  /** A reply that does not fit its schema is the agent's fault. Anything else is not. */
  #threw(error: unknown): void {
    if (!(error instanceof Error) || error.name !== NO_OBJECT) return this.broke(error);
    if (!this.ended) {
      this.lose("the result was not returned, so its steps are unknown");
      this.count(undefined, {});
    }
    this.ended = true;
    this.fail(error.message);
  }
}

async function messagesOf(result: Result): Promise<readonly Message[]> {
  return list((await result.responseMessages) ?? (await result.response).messages);
}

function prompt({ text, files }: TurnInput): object {
  const parts = files.map((file) => ({
    type: "file",
    data: base64(file),
    mediaType: file.mimeType,
    filename: file.name,
  }));
  return { role: "user", content: parts.length > 0 ? [{ type: "text", text }, ...parts] : text };
}

function answers(approvals: Approval[]): object {
  const content = approvals.map(({ id, call, decision }) => ({
    type: "tool-approval-response",
    approvalId: id,
    providerExecuted: call.providerExecuted,
    ...decision,
  }));
  return { role: "tool", content };
}

/** A model refuses a history in which a call has no result. */
function denials(approvals: Approval[]): object[] {
  return approvals.map(({ call, decision }) => {
    const output = { type: "execution-denied", reason: decision?.reason };
    return {
      role: "tool",
      content: [{ type: "tool-result", toolCallId: call.id, toolName: call.name, output }],
    };
  });
}

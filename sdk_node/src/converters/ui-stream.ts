/** The AI SDK's UI message stream, which the endpoint of a `useChat` page sends. */
import type { AgentContext, Turn, TurnInput } from "../agent.js";
import { parseJson } from "../json.js";
import { sse } from "../streams/sse.js";
import { AiParts, aiTokens, type AiUsage } from "./ai-parts.js";
import type { ConverterOptions } from "./base.js";
import { uiMessages } from "./history.js";
import { type Chunk, UiMessage } from "./ui-message.js";
import { messageOf } from "./values.js";

/** The options of `UiMessageStream`. */
export interface UiStreamOptions extends ConverterOptions {
  /**
   * Finds a request's total usage, in the AI SDK's shape, in the metadata that its response set. By default it is
   * `totalUsage` or `usage` of the `finish` chunk's metadata, beside `model`. The stream has none of its own.
   */
  usage?: (metadata: never) => (AiUsage & { model?: string }) | undefined;
  /** The tools that the page carries out itself. Their outputs go back to the endpoint in the same turn. */
  clientTools?: Record<string, (input: never) => unknown>;
}

interface Metadata {
  model?: string;
  usage?: AiUsage;
  totalUsage?: AiUsage;
}

/** Takes the chunks of a UI message stream. */
export class UiMessageStream extends AiParts<Chunk> {
  readonly #options: UiStreamOptions;
  #message = new UiMessage("assistant");
  /** What the current response has set, where `#message` may go back several turns. */
  #response = new UiMessage("assistant");
  readonly #approvalCalls = new Map<string, string>();
  readonly #invalid = new Set<string>();
  #steps = 0;

  constructor(ctx?: AgentContext, options: UiStreamOptions = {}) {
    super(ctx, options);
    this.#options = options;
  }

  /** The assistant's message, as a page would hold it. */
  get message(): object {
    return this.#message;
  }

  /** Runs one turn. `post` sends the conversation as UI messages, and returns the body of the response. */
  static async run(
    input: TurnInput,
    ctx: AgentContext,
    post: (messages: { id: string; role: string }[]) => Promise<AsyncIterable<Uint8Array>>,
    options?: UiStreamOptions,
  ): Promise<Turn> {
    const converter = new UiMessageStream(ctx, options);
    const approvals = converter.settle(input);
    if (!approvals) return converter.end();
    const { history } = ctx.session;
    const last = history.get<UiMessage>().at(-1);
    const answering = input.responses.length > 0;
    for (const { id, decision } of approvals) last?.decide(id, decision!, !answering);
    if (answering && last) converter.#message = last;
    else history.commit([...uiMessages(input), UiMessage.from(input), converter.#message]);
    do {
      converter.ended = false;
      await converter.drain(
        converter.#chunks(
          post,
          history.get<UiMessage>().filter(({ parts }) => parts.length > 0),
        ),
      );
    } while (converter.ended && (await converter.#runClientTools()));
    return converter.end();
  }

  protected override reduce(chunk: Chunk): void {
    this.#message.add(chunk);
    if (chunk.messageMetadata != null) this.#response.add(chunk);
    switch (chunk.type) {
      case "tool-input-available":
      case "tool-input-error":
        this.called(chunk);
        return chunk.type === "tool-input-error" ? this.#failed(chunk) : undefined;
      case "tool-output-available":
        return chunk.preliminary ? undefined : this.returned(chunk.toolCallId, "completed", chunk.output);
      case "tool-output-error":
        return this.#failed(chunk);
      case "tool-approval-request":
        this.#approvalCalls.set(chunk.approvalId, chunk.toolCallId);
        return this.asked(chunk, chunk.toolCallId);
      case "tool-approval-response":
        return chunk.approved
          ? undefined
          : this.reject(this.#approvalCalls.get(chunk.approvalId)!, chunk.reason);
      case "error":
        return this.broke(
          `The endpoint's stream holds an error: ${messageOf(chunk.errorText)}${this.#advice()}`,
        );
      case "start-step":
        return void this.#steps++;
      case "finish":
        super.reduce(chunk);
        return this.#meter(chunk.messageMetadata ?? {});
      default:
        if (chunk.type !== "message-metadata" && !chunk.type.startsWith("data-")) super.reduce(chunk);
    }
  }

  #advice(): string {
    const system = this.session.history.get<UiMessage>().some(({ role }) => role === "system");
    return system
      ? " The history has a system message. Remove it, or set allowSystemInMessages in the endpoint."
      : "";
  }

  /** A call with invalid input fails twice in the stream: as an input and as an output. */
  #failed({ type, toolCallId, errorText }: Chunk): void {
    if (type === "tool-input-error") this.#invalid.add(toolCallId);
    else if (this.#invalid.delete(toolCallId) && !this.open.has(toolCallId)) return;
    this.returned(toolCallId, "failed", errorText);
  }

  #meter(last: Metadata): void {
    const all = (this.#response.metadata ?? {}) as Metadata;
    const requests = this.#steps || undefined;
    this.#response = new UiMessage("assistant");
    this.#steps = 0;
    const { usage: find = () => ({ model: all.model, ...(last.totalUsage ?? last.usage) }) } = this.#options;
    const usage = find(all as never);
    this.count(usage?.model, { ...aiTokens(usage), requests });
  }

  async *#chunks(
    post: Parameters<typeof UiMessageStream.run>[2],
    messages: UiMessage[],
  ): AsyncGenerator<unknown> {
    for await (const { data } of sse(await post(messages))) {
      if (data === "[DONE]") {
        // An endpoint that writes its own chunks need not send `finish`.
        if (!this.ended) yield { type: "finish" };
        return;
      }
      let chunk: unknown;
      this.reading(() => (chunk = parseJson(data)));
      if (chunk !== undefined) yield chunk;
    }
  }

  /** Whether to post again, which a page does once every call has its output. */
  async #runClientTools(): Promise<boolean> {
    const { clientTools = {} } = this.#options;
    const calls = [...this.open.values()].filter(({ name }) => Object.hasOwn(clientTools, name));
    for (const { id: toolCallId, name, input } of calls) {
      try {
        const output = (await clientTools[name]!(input as never)) ?? null;
        this.feed({ type: "tool-output-available", toolCallId, output });
      } catch (error) {
        this.feed({ type: "tool-output-error", toolCallId, errorText: messageOf(error) });
      }
    }
    const unsettled = this.#message.parts.some(({ state }) => state === "approval-requested");
    return calls.length > 0 && this.open.size === 0 && !unsettled;
  }
}

/** The Claude Agent SDK's messages. */
import { isUtf8 } from "node:buffer";
import { Readable } from "node:stream";
import type { AgentContext, InputFile, Turn, TurnInput } from "../agent.js";
import type { CallStatus, Usage } from "../events.js";
import { drive } from "../streams/drive.js";
import { Converter, type ConverterOptions } from "./base.js";
import { cutShort } from "./errors.js";
import { noHistory } from "./history.js";
import { TABLES } from "./tables.js";
import { classify } from "./tools.js";
import {
  base64,
  beyond,
  forAnHour,
  isImage,
  isWhole,
  list,
  parseOutput,
  sum,
  text,
  tokens,
} from "./values.js";

type ApiUsage = Partial<
  Record<`${"input" | "output" | "cache_read_input" | "cache_creation_input"}_tokens`, number | null>
> & { cache_creation?: { ephemeral_1h_input_tokens?: number } | null };
type ModelUsage = Record<`${"input" | "output" | "cacheReadInput" | "cacheCreationInput"}Tokens`, number> & {
  costUSD: number;
  costBasis?: string;
};

interface Block {
  type: string;
  text: string;
  thinking: string;
  id: string;
  name: string;
  input: unknown;
  tool_use_id: string;
  content?: unknown;
  is_error?: boolean;
}

interface ApiMessage {
  id: string;
  model: string;
  content: Block[] | string;
  usage: ApiUsage;
}

interface Message {
  type: string;
  subtype: string;
  session_id: string;
  parent_tool_use_id?: string | null;
  message: ApiMessage;
  event: { type: string; message: ApiMessage; usage: ApiUsage };
  error?: string;
  is_api_error_message?: boolean;
  retry_delay_ms?: number;
  stop_reason?: string;
  tool_use_id: string;
  tool_use_result?: { code?: number; backgroundTaskId?: string; returnCodeInterpretation?: string } | null;
  tool_result_meta?: { id: string; permission_decision?: { decision: string } }[];
  compact_metadata: { trigger: string };
  is_backgrounded?: boolean;
  status: string;
  summary?: string;
  is_error: boolean;
  api_error_status?: number | null;
  result?: string;
  errors?: string[];
  structured_output?: unknown;
  usage?: ApiUsage;
  model_usage_since_last_result?: Record<string, ModelUsage>;
}

type Permission =
  { behavior: "allow"; updatedInput: Record<string, unknown> } | { behavior: "deny"; message: string };

/** The arguments for `query`. Add the application's own options to these. */
export interface ClaudeQuery {
  prompt: string | AsyncIterable<never>;
  options: {
    resume?: string;
    abortController: AbortController;
    includePartialMessages: true;
    forwardSubagentText: true;
    canUseTool: (
      name: string,
      input: Record<string, unknown>,
      about: { toolUseID: string; description?: string },
    ) => Promise<Permission>;
  };
}

/** Takes the messages that `query` yields. */
export class ClaudeAgent extends Converter<Message> {
  /** For each subagent that is at work, the call that it is inside. */
  readonly #subagents = new Map<string, string | undefined>();
  readonly #background = new Set<string>();
  readonly #streaming = new Map<string | undefined, ApiMessage>();
  readonly #byRequest = new Map<string, Usage>();
  readonly #byModel = new Map<string, Usage>();
  readonly #uncounted = new Set<string>();
  #paused = false;
  #retryAfterMs: number | undefined;

  /** Runs one turn, on this conversation's session. A permission prompt waits for the eval's answer. */
  static run(
    input: TurnInput,
    ctx: AgentContext,
    start: (query: ClaudeQuery) => AsyncIterable<unknown>,
    options?: ConverterOptions,
  ): Promise<Turn> {
    noHistory(input, "The Claude Agent SDK");
    return drive(input, ctx, (ctx, ask) => {
      const converter = new ClaudeAgent(ctx, options);
      const abortController = new AbortController();
      ctx.signal.addEventListener("abort", () => abortController.abort(), { once: true });
      const canUseTool: ClaudeQuery["options"]["canUseTool"] = async (name, input, about) => {
        converter.#paused = true;
        const { approved, reason } = await converter.approval(
          ask,
          { id: about.toolUseID, name, input },
          about.description,
        );
        return approved
          ? { behavior: "allow", updatedInput: input }
          : { behavior: "deny", message: reason ?? "The user denied this call." };
      };
      const always = { includePartialMessages: true, forwardSubagentText: true } as const;
      const prompt = input.files.length > 0 ? (withFiles(input) as AsyncIterable<never>) : input.text;
      return converter.read(
        start({ prompt, options: { resume: ctx.session.id, abortController, canUseTool, ...always } }),
      );
    });
  }

  protected reduce(message: Message): void {
    const parent = message.parent_tool_use_id ?? undefined;
    switch (message.type) {
      case "assistant":
        // A failed request comes as a message too, but the model never said it.
        if (message.error || message.is_api_error_message)
          return this.emit({
            type: "error",
            message: text(parseOutput(message.message.content)),
            parentCallId: parent,
          });
        for (const block of list(message.message.content as Block[]))
          this.reading(() => this.#block(block, parent));
        return this.#request(message.message);
      case "user":
        for (const block of typeof message.message.content === "string"
          ? []
          : list(message.message.content)) {
          if (block.type === "tool_result") this.#toolResult(block, message, parent);
          else if (!["text", "image", "document"].includes(block.type)) this.unknown("content", block.type);
        }
        return;
      case "stream_event":
        return this.#streamEvent(message.event, parent);
      case "system":
        return this.#system(message);
      case "result":
        return this.#finish(message);
      default:
        if (!TABLES.ignored.claude.includes(message.type)) this.unknown("message", message.type);
    }
  }

  protected override flush(): void {
    if (this.#uncounted.size > 0) this.count(undefined, { requests: this.#uncounted.size });
    this.#uncounted.clear();
    this.expectResults();
  }

  #block(block: Block, parentCallId?: string): void {
    if (block.type === "text") return this.say("message", block.text, parentCallId);
    if (block.type === "thinking") return this.say("thinking", block.thinking, parentCallId);
    if (block.type === "redacted_thinking") return;
    if (block.type !== "tool_use") return this.unknown("content", block.type);
    const { tool, targets } = classify(block.name, block.input);
    this.call(block, { tool, targets, parentCallId });
    if (block.name === "Workflow") this.lose("the agents of a workflow are not in the stream");
    if (tool !== "agent_task") return;
    this.#subagents.set(block.id, parentCallId);
    this.emit({ type: "subagent.called", callId: block.id, name: targets?.[0] ?? block.name, parentCallId });
  }

  #toolResult(block: Block, message: Message, parentCallId?: string): void {
    const { tool_use_id: id } = block;
    const output = parseOutput(block.content);
    const notes = list(message.tool_result_meta).find((meta) => meta.id === id);
    if (notes?.permission_decision?.decision === "reject") this.denied.add(id);
    const status = !block.is_error ? "completed" : this.denied.has(id) ? "rejected" : "failed";
    const [{ name = "" } = {}] = this.calls.candidates(id, { parentCallId });
    if (!name) this.lose("a result belongs to no call");
    if (classify(name, {}).tool === "agent_task" && !this.#background.has(id))
      this.#subagentEnded(id, status, output);
    this.result(id, status, output, { code: this.#code(name, status, output, message), parentCallId });
  }

  #code(
    name: string,
    status: CallStatus,
    output: unknown,
    { tool_use_result: details }: Message,
  ): number | undefined {
    if (name === "WebFetch") return details?.code;
    if (name !== "Bash") return undefined;
    if (status !== "completed")
      return Number(typeof output === "string" ? /^Exit code (\d+)/.exec(output)?.[1] : NaN);
    // A command in the background has not ended, and one such as grep may have exited 1.
    return details?.backgroundTaskId || details?.returnCodeInterpretation ? undefined : 0;
  }

  #subagentEnded(callId: string, status: CallStatus, output: unknown): void {
    const parentCallId = this.#subagents.get(callId);
    if (this.#subagents.delete(callId))
      this.emit({ type: "subagent.completed", callId, status, output, parentCallId });
  }

  #system(message: Message): void {
    const { tool_use_id: id } = message;
    switch (message.subtype) {
      case "init":
        return this.session.capture(text(message.session_id));
      case "compact_boundary":
        return this.emit({ type: "compaction", reason: text(message.compact_metadata.trigger) });
      case "permission_denied":
        return void this.denied.add(id);
      case "api_retry":
        return void (this.#retryAfterMs = message.retry_delay_ms);
      case "task_started":
        return void (message.is_backgrounded && this.#background.add(id));
      case "task_notification":
        return this.#subagentEnded(
          id,
          message.status === "completed" ? "completed" : "failed",
          message.summary,
        );
      default:
        if (!TABLES.ignored.claudeSystem.includes(message.subtype))
          this.unknown("system message", message.subtype);
    }
  }

  /** Only the stream has a request's final counts before the whole run ends. */
  #streamEvent(event: Message["event"], parent?: string): void {
    if (event.type === "message_start") this.#streaming.set(parent, event.message);
    if (event.type !== "message_delta") return;
    const message = this.#streaming.get(parent)!;
    const final = Object.entries(event.usage).filter(([, count]) => count != null);
    this.#request({ ...message, usage: { ...message.usage, ...Object.fromEntries(final) } });
  }

  /** A request's counts come several times, and grow. */
  #request({ id, model, usage }: ApiMessage): void {
    if (model === "<synthetic>") return;
    const counts = apiTokens(usage);
    // Some gateways open a stream with zeros, and give the counts only at its end.
    if (!isWhole(counts)) return void (this.#byRequest.has(id) || this.#uncounted.add(id));
    this.#uncounted.delete(id);
    const rest = beyond({ ...counts, requests: 1 }, this.#byRequest.get(id));
    if (!rest) return;
    this.#byRequest.set(id, sum(this.#byRequest.get(id), rest));
    this.#byModel.set(model, sum(this.#byModel.get(model), rest));
    this.count(model, rest);
  }

  #finish(message: Message): void {
    this.ended = true;
    this.data = message.structured_output ?? this.data;
    this.reading(() => this.#settle(message));
    const why = message.result || list(message.errors).join("; ") || message.subtype;
    const cut = cutShort(message.stop_reason);
    if (message.subtype.startsWith("error_max_")) this.fail(why);
    else if (message.is_error)
      this.broke(why, message.api_error_status, { "retry-after-ms": this.#retryAfterMs });
    else if (cut) this.fail(cut);
  }

  /** Adds what the totals hold beyond the requests seen. `modelUsage` would not do: it covers earlier turns too. */
  #settle({ model_usage_since_last_result: byModel, usage }: Message): void {
    const totals = byModel
      ? Object.entries(byModel).map(([model, used]) => ({ model, ...modelTokens(used) }))
      : [{ model: [...this.#byModel.keys()][0], ...apiTokens(usage ?? {}) }];
    // The totals may know a model by another name, under which its tokens would count twice.
    let renamed = sum(
      ...[...this.#byModel].flatMap(([name, seen]) =>
        totals.some(({ model }) => model === name) ? [] : [seen],
      ),
    );
    // So would a cost, and also one that covers tokens which an earlier turn has reported.
    const priced = !this.#paused && !renamed.requests;
    for (const total of totals) {
      const unseen = beyond(total, this.#byModel.get(total.model ?? "")) ?? {};
      const rest = beyond(unseen, renamed);
      renamed = beyond(renamed, unseen) ?? {};
      const { costUSD, costBasis } = byModel?.[total.model!] ?? {};
      // With no requests of its own, a cost is the total for the model.
      if (priced && costUSD && costBasis === "list" && isWhole(total))
        this.count(total.model, { inputTokens: 0, outputTokens: 0, ...rest, requests: 0, costUSD });
      else if (rest) this.count(total.model, rest);
    }
    this.#byModel.clear();
  }
}

function apiTokens(usage: ApiUsage): Usage {
  const counts = tokens(
    usage.input_tokens,
    usage.output_tokens,
    usage.cache_read_input_tokens,
    usage.cache_creation_input_tokens,
  );
  return { ...counts, ...forAnHour(counts, usage.cache_creation?.ephemeral_1h_input_tokens) };
}

function modelTokens(usage: ModelUsage): Usage {
  return tokens(
    usage.inputTokens,
    usage.outputTokens,
    usage.cacheReadInputTokens,
    usage.cacheCreationInputTokens,
  );
}

/** Only a stream of messages can carry content blocks. */
function withFiles({ text, files }: TurnInput): AsyncIterable<unknown> {
  const content = [...files.map(fileBlock), { type: "text", text }];
  return Readable.from([{ type: "user", message: { role: "user", content }, parent_tool_use_id: null }]);
}

function fileBlock(file: InputFile): object {
  const source = { type: "base64", media_type: file.mimeType, data: base64(file) };
  if (isImage(file)) return { type: "image", source };
  if (file.mimeType === "application/pdf") return { type: "document", title: file.name, source };
  if (!isUtf8(file.data))
    throw new TypeError(`Claude takes images, PDFs and UTF-8 text, and ${file.name} is none of these.`);
  const data = new TextDecoder().decode(file.data);
  return { type: "document", title: file.name, source: { type: "text", media_type: "text/plain", data } };
}

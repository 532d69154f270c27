/** The Codex SDK's thread events, which are also the lines of `codex exec --json`. */
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import type { AgentContext, Turn, TurnInput } from "../agent.js";
import type { Tool, Usage } from "../events.js";
import type { Claim } from "../streams/drive.js";
import { type Call, Converter, type ConverterOptions, perSession } from "./base.js";
import { noHistory } from "./history.js";
import { beyond, list, messageOf, onlyImages, parseOutput, text, tokensWithCache } from "./values.js";

interface Item {
  id: string;
  type: string;
  status?: string;
  text: string;
  message: string;
  command: string;
  aggregated_output?: string;
  exit_code?: number | null;
  changes: { path: string; kind: string }[];
  server: string;
  tool: string;
  arguments: unknown;
  result?: { content: unknown; structured_content: unknown } | null;
  error?: { message: string } | null;
  query: string;
}

interface ThreadEvent {
  type: string;
  thread_id: string;
  item: Item;
  message: string;
  error: unknown;
  usage: Partial<Record<`${"input" | "output" | "cached_input" | "cache_write_input"}_tokens`, number>>;
}

/** The arguments for a thread's `runStreamed`, and the thread to resume if the conversation has one. */
export interface CodexPrompt {
  threadId?: string;
  input: string | ({ type: "text"; text: string } | { type: "local_image"; path: string })[];
  signal: AbortSignal;
}

/** The options of `CodexThread`. */
export interface CodexOptions extends ConverterOptions {
  /** The model whose price applies, which the events do not name. By default the experiment's. */
  model?: string;
}

const LEFT_OUT =
  "Codex's thread events leave out blocked commands, scripts that threw and the work of subagents";

const totals = perSession<{ counted: Usage }>();

/** Takes thread events. Its coverage is always partial, since Codex keeps some calls out of them. */
export class CodexThread extends Converter<ThreadEvent> {
  readonly #model: string | undefined;
  readonly #open = new Set<string>();

  constructor(ctx?: AgentContext, options: CodexOptions = {}) {
    super(ctx, options);
    this.#model = options.model;
  }

  /** Runs one turn. `start` returns what `runStreamed` does. */
  static async run(
    input: TurnInput,
    ctx: AgentContext,
    start: (prompt: CodexPrompt) => Promise<{ events: AsyncIterable<unknown> }>,
    options?: CodexOptions,
  ): Promise<Turn> {
    noHistory(input, "The Codex SDK");
    const images = onlyImages(input.files, "Codex");
    const folder = images.length > 0 ? await mkdtemp(join(tmpdir(), "niceeval-")) : "";
    try {
      const parts: Exclude<CodexPrompt["input"], string> = [{ type: "text", text: input.text }];
      for (const image of images) {
        const path = join(folder, parts.length + extname(image.name));
        await writeFile(path, image.data);
        parts.push({ type: "local_image", path });
      }
      const { events } = await start({
        threadId: ctx.session.id,
        input: folder ? parts : input.text,
        signal: ctx.signal,
      });
      return await new CodexThread(ctx, options).read(events);
    } finally {
      if (folder) await rm(folder, { recursive: true, force: true });
    }
  }

  protected reduce(event: ThreadEvent): void {
    switch (event.type) {
      case "thread.started":
        return this.session.capture(text(event.thread_id));
      case "item.started":
        // A search has no query until it is done.
        return void (event.item.type !== "web_search" && this.#begin(event.item));
      case "item.completed":
        return this.#complete(event.item);
      case "error": // Also sent for a request that then succeeds.
        return this.emit({ type: "error", message: event.message });
      case "turn.completed":
        this.ended = true;
        return this.#meter(event.usage);
      case "turn.failed":
        return this.broke(messageOf(event.error));
      default:
        if (event.type !== "turn.started" && event.type !== "item.updated") this.unknown("event", event.type);
    }
  }

  protected override claim(): Claim {
    return {
      coverage: "partial",
      coverageNote: [LEFT_OUT, super.claim().coverageNote].filter(Boolean).join("; "),
    };
  }

  /** Whether the item is a call. */
  #begin(item: Item): boolean {
    const call = callOf(item);
    if (call && !this.#open.has(item.id))
      this.call({ id: item.id, ...call }, { tool: call.tool, targets: call.targets });
    if (call) this.#open.add(item.id);
    return !!call;
  }

  #complete(item: Item): void {
    if (item.type === "agent_message") return this.say("message", item.text);
    if (item.type === "reasoning") return this.say("thinking", item.text);
    if (item.type === "error") return this.emit({ type: "error", message: item.message });
    if (item.type === "todo_list") return;
    if (!this.#begin(item)) return this.unknown("item", item.type);
    const { id, status = "completed", exit_code: code, result, error } = item;
    if (status === "in_progress") return;
    this.#open.delete(id);
    const output =
      error?.message ?? item.aggregated_output ?? result?.structured_content ?? parseOutput(result?.content);
    if (status === "completed" || status === "failed")
      return this.result(id, code ? "failed" : status, output, { code });
    if (status === "declined") return this.result(id, "rejected", output);
    this.unknown("status", status);
  }

  /** The counts are the whole thread's. */
  #meter(usage: ThreadEvent["usage"]): void {
    const { input_tokens, output_tokens, cached_input_tokens, cache_write_input_tokens } = usage;
    const total = tokensWithCache(input_tokens, output_tokens, cached_input_tokens, cache_write_input_tokens);
    const thread = totals(this.session, () => ({ counted: {} }));
    this.count(this.#model, beyond(total, thread.counted) ?? {});
    if (total.inputTokens !== undefined) thread.counted = total;
  }
}

function callOf(item: Item): (Omit<Call, "id"> & { tool?: Tool; targets?: string[] }) | undefined {
  const { type, command, changes, query } = item;
  switch (type) {
    case "command_execution":
      return { name: type, input: { command }, tool: "shell", targets: [unwrapped(command)] };
    case "file_change": {
      const tool = list(changes).every(({ kind }) => kind === "add") ? "file_write" : "file_edit";
      return { name: type, input: { changes }, tool, targets: changes.map(({ path }) => path) };
    }
    case "mcp_tool_call":
      return { name: `mcp__${text(item.server)}__${text(item.tool)}`, input: item.arguments };
    case "web_search":
      return { name: type, input: { query }, tool: "web_search", targets: [query] };
    default:
      return undefined;
  }
}

/** The command as the model wrote it, where taking it out of `bash -lc` needs no unescaping. */
function unwrapped(command: string): string {
  const [, single, double, word] = /^\S*sh -l?c (?:'([^']*)'|"([^"\\]*)"|([^\s'"\\]+))$/.exec(command) ?? [];
  return single ?? double ?? word ?? command;
}

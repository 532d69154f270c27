/** What all converters share. */
import { isDeepStrictEqual } from "node:util";
import { type AgentContext, type InputResponse, Retryable, type Turn } from "../agent.js";
import type { ActionCalledEvent, AgentEvent, CallStatus, InputRequest, Usage } from "../events.js";
import { Session } from "../session.js";
import type { Ask, Claim } from "../streams/drive.js";
import { UsageTotals } from "../usage.js";
import { encodeEvent } from "../wire.js";
import { type CallHints, Calls } from "./calls.js";
import { retryDelay } from "./errors.js";
import { messageOf, splitThinking, text } from "./values.js";

const MAX_GAPS = 10;
/** Stands for the model of a request without counts, whose real model's total would otherwise look whole. */
const UNMETERED = "(unmetered)";
const APPROVAL = [
  { id: "approve", label: "Approve" },
  { id: "deny", label: "Deny" },
];

/** The `ctx.state` of each attempt in which a tool was called. */
const acted = new WeakSet<object>();

/** The options that every converter takes. */
export interface ConverterOptions {
  /** Gives a tool the name that evals know it by, such as one without its MCP server's prefix. */
  rename?: (name: string) => string;
}

export interface Call {
  id: string;
  name: string;
  input: unknown;
}

/** A person's answer to a request for approval. */
export interface Decision {
  approved: boolean;
  reason?: string;
}

/** Free text is a denial, and goes to the model as the reason. */
export function decide(response: InputResponse): Decision {
  return { approved: response.optionId === "approve", reason: response.text };
}

/** Makes a store of one value for each conversation. */
export function perSession<T>(): (session: Session, make: () => T) => T {
  const values = new WeakMap<Session, T>();
  return (session, make) => {
    if (!values.has(session)) values.set(session, make());
    return values.get(session)!;
  };
}

const conversationCalls = perSession<Calls>();

/** The latest request of a conversation that had token counts. */
const metered = new WeakMap<Session, Usage>();

/**
 * Folds a framework's native items into events, and vouches for them until it meets one that it cannot read.
 * With a `ctx`, events and usage stream at once. Without, they are in the turn that `end` returns.
 */
export abstract class Converter<Item = never> {
  protected readonly session: Session;
  /** Whether the stream has said that it is over. */
  protected ended = false;
  protected data: unknown;
  /** The calls that a person or a policy has said no to. */
  protected readonly denied = new Set<string>();
  protected readonly calls: Calls;
  /** Whether the results of parallel calls come in the order of the calls. */
  protected readonly resultsInOrder: boolean = false;
  readonly #ctx: AgentContext | undefined;
  readonly #rename: (name: string) => string;
  readonly #events: AgentEvent[] = [];
  readonly #usage: Usage[] = [];
  readonly #gaps = new Set<string>();
  readonly #requests: InputRequest[] = [];
  #failed = false;
  #midThought = false;
  #broken: { error: unknown; status: unknown; headers: unknown } | undefined;

  constructor(ctx?: AgentContext, options: ConverterOptions = {}) {
    this.#ctx = ctx;
    this.#rename = options.rename ?? ((name) => name);
    this.session = ctx?.session ?? new Session();
    this.calls = conversationCalls(this.session, () => new Calls());
    this.calls.round++;
  }

  /** Takes the library's object, or the same as parsed JSON. It never throws. */
  feed(item: unknown): void {
    this.reading(() => this.reduce(item as Item));
  }

  /** Throws if the model's API failed or the stream broke off, since neither is a verdict on the agent. */
  end(): Turn {
    this.reading(() => this.flush());
    if (this.#broken) throw this.#error(this.#broken.error, this.#broken);
    if (!this.ended) throw new Error("The agent's stream ended before its turn did.");
    const requests = this.#failed ? [] : this.#requests.splice(0);
    for (const request of requests) this.reading(() => this.emit({ type: "input.requested", request }));
    const status = this.#failed ? "failed" : requests.length > 0 ? "waiting" : "completed";
    return { status, events: this.#events, usage: this.#usage, data: this.data, ...this.claim() };
  }

  /** Feeds a whole stream, and ends. If it breaks or is cancelled, what came is still reported. */
  async read(stream: AsyncIterable<unknown> | Iterable<unknown>): Promise<Turn> {
    await this.drain(stream);
    return this.end();
  }

  protected abstract reduce(item: Item): void;

  /** Reports what is still held back. */
  protected flush(): void {}

  protected async drain(stream: AsyncIterable<unknown> | Iterable<unknown>): Promise<void> {
    try {
      for await (const item of stream) this.feed(item);
    } catch (error) {
      // Some libraries throw after an item that has said what went wrong, and said it better.
      if (!this.#broken && !(this.#failed && this.ended)) this.broke(error);
    }
    this.reading(() => this.flush());
  }

  protected reading(step: () => void): void {
    try {
      step();
    } catch (error) {
      this.lose(`an item could not be read (${messageOf(error)})`);
    }
  }

  /** For a format in which every call has a result by the turn's end. */
  protected expectResults(): void {
    if (this.ended && this.calls.unanswered) this.lose("a call had no result when the turn ended");
  }

  protected lose(what: string): void {
    if (this.#gaps.size < MAX_GAPS) this.#gaps.add(what.slice(0, 200));
  }

  protected unknown(what: string, kind: unknown): void {
    this.lose(`unknown ${what} ${typeof kind === "string" ? kind : "without a type"}`);
  }

  protected claim(): Claim {
    if (this.#gaps.size === 0) return { coverage: "complete" };
    return { coverage: "partial", coverageNote: [...this.#gaps].join("; ") };
  }

  /** The agent did badly. */
  protected fail(message: string): void {
    this.#failed = true;
    this.emit({ type: "error", message });
  }

  /** Records that the agent could not run, so that `end` throws. `status` and `headers` are the failed request's. */
  protected broke(error: unknown, status?: unknown, headers?: unknown): void {
    this.#broken ??= { error, status, headers };
  }

  /** Forgets that error, because the agent has tried again. */
  protected recovered(): void {
    this.#broken = undefined;
  }

  protected emit(event: AgentEvent): void {
    if (event.parentCallId !== undefined) text(event.parentCallId);
    event = this.calls.renamed(event);
    if (this.#ctx) return this.#ctx.emit(event);
    encodeEvent(event); // refuses what ctx.emit would
    this.#events.push(event);
  }

  protected say(type: "message" | "thinking", said: string, parentCallId?: string): void {
    text(said);
    if (type === "message") {
      // A block of thoughts may begin in one part of a reply and end in the next.
      const goesOn = this.#midThought && said.includes("</think>") && !said.includes("<think>");
      const [thought, reply] = splitThinking(goesOn ? `<think>${said}` : said);
      if (said) this.#midThought = !reply && !said.includes("</think>");
      this.say("thinking", thought, parentCallId);
      said = reply;
    }
    if (said) this.emit({ type, text: said, parentCallId });
  }

  protected call(
    { id, name, input }: Call,
    more?: Pick<ActionCalledEvent, "tool" | "targets" | "parentCallId">,
  ): void {
    if (this.#ctx) acted.add(this.#ctx.state);
    const callId = this.calls.open(id ?? "", { name: text(name), input, parentCallId: more?.parentCallId });
    this.emit({ type: "action.called", callId, name: this.#rename(name), input, ...more });
  }

  /** A denied call that did not complete is `rejected`. One that ran in spite of the denial is not. */
  protected result(
    id: string,
    status: CallStatus,
    output?: unknown,
    more: CallHints & { code?: unknown } = {},
  ): void {
    if (this.denied.delete(id) && status === "failed") status = "rejected";
    const code = more.code === (Number(more.code) | 0) ? Number(more.code) : undefined;
    const [call, ...others] = this.calls.candidates(id ?? "", more);
    if (call) this.calls.close(id ?? "", call);
    const differ = others.some(
      ({ name, input }) => name !== call!.name || !isDeepStrictEqual(input, call!.input),
    );
    if (differ && !this.resultsInOrder)
      this.lose("parallel calls share an id, so their results may be swapped");
    this.emit({
      type: "action.result",
      callId: call?.id ?? id,
      status,
      output,
      code,
      parentCallId: more.parentCallId,
    });
  }

  protected count(model: unknown, counts: Usage): void {
    const known = (counts.inputTokens ?? counts.outputTokens) !== undefined;
    const usage = { ...counts, model: known ? (typeof model === "string" ? model : undefined) : UNMETERED };
    new UsageTotals().add(usage); // refuses what ctx.reportUsage would
    if (known) metered.set(this.session, usage);
    if (this.#ctx) this.#ctx.reportUsage(usage);
    else this.#usage.push(usage);
  }

  /** Reports zero usage, for a turn that may make no request. */
  protected countNothing(): void {
    const last = metered.get(this.session);
    if (last) this.count(last.model, { inputTokens: 0, outputTokens: 0, requests: 0 });
  }

  /** Makes the turn end as waiting, for a framework whose run stops at an approval. */
  protected request(id: string, call: Call, display?: string): void {
    this.#requests.push(this.#approval(id, call, display));
  }

  /** Waits for the eval's answer, for a framework whose run stays alive at an approval. */
  protected async approval(ask: Ask, call: Call, display?: string): Promise<Decision> {
    this.denied.add(call.id); // A question that is dropped is a denial too.
    const decision = decide(
      await ask(this.#approval(call.id || "approval", call, display), () => this.claim()),
    );
    if (decision.approved) this.denied.delete(call.id);
    this.countNothing();
    return decision;
  }

  #approval(id: string, { name, input }: Call, display = ""): InputRequest {
    const action = this.#rename(text(name));
    if (!text(id)) throw new TypeError("an approval has no id");
    return { id, prompt: `Allow ${action}?`, display: text(display), action, input, options: APPROVAL };
  }

  /** An outage is worth a fresh attempt only while no tool has been called: a second refund is not safe. */
  #error(error: unknown, known: object): unknown {
    const [message, retryAfterMs] = [messageOf(error), retryDelay(error, known)];
    const cause = error instanceof Error ? { cause: error } : {};
    if (retryAfterMs !== undefined && this.#ctx && !acted.has(this.#ctx.state))
      return new Retryable(message, { ...cause, retryAfterMs });
    return error instanceof Error ? error : new Error(message);
  }
}

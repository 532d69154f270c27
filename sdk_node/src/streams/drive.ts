/** Lets one piece of work, such as reading a stream, span the turns around an approval. */
import type { AgentContext, InputResponse, Turn, TurnInput } from "../agent.js";
import type { InputRequest } from "../events.js";
import type { Session } from "../session.js";
import { within } from "../time.js";
import { UsageTotals } from "../usage.js";
import { encodeEvent } from "../wire.js";

/** How long work whose question was dropped gets to stop. */
const STOP_MS = 10_000;

export type Claim = Pick<Turn, "coverage" | "coverageNote">;

/** Ends the turn as waiting, with the coverage that `claim` then gives, and resolves when the eval answers. */
export type Ask = (request: InputRequest, claim?: () => Claim) => Promise<InputResponse>;

export type Work<Context> = (ctx: Context, ask: Ask) => Promise<Turn | void>;

interface Question {
  request: InputRequest;
  claim?: () => Claim;
  resolve(response: InputResponse): void;
  reject(reason: unknown): void;
}

const paused = new WeakMap<Session, Run>();

/**
 * Runs `work` until it returns or asks. A turn that brings the answers lets the same call go on. Any other turn
 * aborts it, which rejects its `ask`, and calls `work` afresh.
 *
 * The `ctx` that `work` gets reports to whichever turn is running, and holds back what comes between two.
 */
export async function drive<Context extends AgentContext>(
  input: TurnInput,
  ctx: Context,
  work: Work<Context>,
): Promise<Turn> {
  let run = paused.get(ctx.session);
  paused.delete(ctx.session);
  if (run && input.responses.length === 0) {
    await run.drop(ctx);
    run = undefined;
  }
  run ??= new Run(ctx, work as Work<AgentContext>);
  const turn = await run.play(ctx, input.responses);
  if (run.waits) paused.set(ctx.session, run);
  return turn;
}

class Run {
  readonly #controller = new AbortController();
  readonly #questions = new Map<string, Question>();
  readonly #done: Promise<Turn | void>;
  #ctx: AgentContext;
  /** Reports that came while no turn was running. */
  #heldBack: (() => void)[] | undefined;
  #onAsk = () => {};

  constructor(ctx: AgentContext, work: Work<AgentContext>) {
    this.#ctx = ctx;
    const ask: Ask = (request, claim) => this.#ask(request, claim);
    this.#done = Promise.resolve().then(() => work(this.#spanning(ctx), ask));
    this.#done.catch(() => {}); // Nobody waits for it between turns.
  }

  get waits(): boolean {
    return this.#heldBack !== undefined;
  }

  async play(ctx: AgentContext, responses: InputResponse[]): Promise<Turn> {
    this.#enter(ctx);
    const abort = () => this.#abort(ctx.signal.reason);
    if (ctx.signal.aborted) abort();
    ctx.signal.addEventListener("abort", abort, { once: true });
    for (const response of responses) {
      this.#questions.get(response.requestId)?.resolve(response);
      this.#questions.delete(response.requestId);
    }
    const asked = new Promise<typeof this>((resolve) => {
      // Not at once: a reader may still have to catch up with the call, and more questions may follow.
      this.#onAsk = () => void setImmediate(() => this.#questions.size > 0 && resolve(this));
      this.#onAsk();
    });
    const outcome = await Promise.race([this.#done, asked]);
    return outcome instanceof Run ? this.#pause() : (outcome ?? {});
  }

  /** What the work still reports as it stops goes to the new turn. */
  async drop(ctx: AgentContext): Promise<void> {
    this.#enter(ctx);
    this.#abort(new DOMException("The eval sent a new prompt in place of an answer.", "AbortError"));
    await within(STOP_MS, Promise.allSettled([this.#done]));
  }

  #ask(request: InputRequest, claim?: () => Claim): Promise<InputResponse> {
    return new Promise((resolve, reject) => {
      this.#controller.signal.throwIfAborted();
      encodeEvent({ type: "input.requested", request });
      if (this.#questions.has(request.id)) throw new Error(`The request ${request.id} is already waiting.`);
      this.#questions.set(request.id, { request, claim, resolve, reject });
      this.#onAsk();
    });
  }

  #pause(): Turn {
    const questions = [...this.#questions.values()];
    const claim = questions.at(-1)?.claim?.();
    for (const { request } of questions) this.#ctx.emit({ type: "input.requested", request });
    this.#heldBack = [];
    return { status: "waiting", ...claim };
  }

  #enter(ctx: AgentContext): void {
    const reports = this.#heldBack ?? [];
    this.#ctx = ctx;
    this.#heldBack = undefined;
    for (const report of reports) report();
  }

  #abort(reason: unknown): void {
    this.#enter(this.#ctx);
    for (const question of this.#questions.values()) question.reject(reason);
    this.#questions.clear();
    this.#controller.abort(reason);
  }

  #spanning(first: AgentContext): AgentContext {
    const report = (send: () => void, check?: () => unknown) => {
      if (!this.#heldBack) return send();
      check?.(); // so that a mistake is thrown at whoever made it
      this.#heldBack.push(send);
    };
    const own: Partial<AgentContext> = {
      signal: this.#controller.signal,
      emit: (...events) =>
        report(
          () => this.#ctx.emit(...events),
          () => events.map(encodeEvent),
        ),
      reportUsage: (usage) =>
        report(
          () => this.#ctx.reportUsage(usage),
          () => new UsageTotals().add(usage),
        ),
      attach: (...file) => report(() => this.#ctx.attach(...file)),
    };
    return new Proxy(first, {
      get: (_, name): unknown => Reflect.get(Object.hasOwn(own, name) ? own : this.#ctx, name),
    });
  }
}

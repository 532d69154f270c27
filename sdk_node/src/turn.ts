import type { Agent, SandboxAgentContext, Turn } from "./agent.js";
import type { Contexts, Sink } from "./context.js";
import { Coverage, type SendRequest, TurnStatus } from "./gen/niceeval/protocol/v1/agent_pb.js";
import type { Lease } from "./lease.js";
import type { Session } from "./session.js";
import { Outbox, pieces, type ReplyStream } from "./transport.js";
import { UsageTotals } from "./usage.js";
import { checkTurn, decodeInput, encodeEnd, encodeFailure } from "./wire.js";

/** One call of the author's `send`, and the stream that carries its replies. */
export class RunningTurn {
  readonly #controller = new AbortController();
  readonly #usage = new UsageTotals();
  #outbox: Outbox | undefined;
  #cancelled = false;
  /** Whether it ended waiting for a person, and so may have left work behind. */
  waits = false;

  constructor(
    readonly request: SendRequest,
    private readonly session: Session,
    private readonly lease: Lease,
    stream: ReplyStream,
  ) {
    this.#outbox = new Outbox(stream);
  }

  /** Answers CancelTurn: the turn ends as cancelled once `send` has stopped. */
  cancel(): void {
    this.#cancelled = true;
    this.abort("The runner cancelled the turn.");
  }

  abort(why: string): void {
    this.#controller.abort(new DOMException(why, "AbortError"));
  }

  /** Ends the stream of an aborted turn without waiting for `send`. */
  abandon(): void {
    this.#fail(this.#controller.signal.reason);
  }

  async run(agent: Agent, contexts: Contexts): Promise<void> {
    try {
      const ctx = this.#context(contexts);
      ctx.signal.throwIfAborted();
      const turn = (await agent.definition.send(decodeInput(this.request), ctx)) ?? {};
      checkTurn(turn);
      for (const usage of [turn.usage ?? []].flat()) ctx.reportUsage(usage);
      for (const event of turn.events ?? []) ctx.emit(event);
      ctx.signal.throwIfAborted();
      this.#finish(turn);
    } catch (error) {
      this.#fail(error);
    }
  }

  #finish(turn: Turn): void {
    this.#end({ end: { ...encodeEnd(turn), sessionId: this.session.id } });
    this.waits = turn.status === "waiting";
  }

  #fail(error: unknown): void {
    if (!this.#cancelled) return this.#end({ failure: encodeFailure(error) });
    const coverageNote = "the turn was cancelled";
    this.#end({
      end: {
        status: TurnStatus.CANCELLED,
        sessionId: this.session.id,
        coverage: Coverage.PARTIAL,
        coverageNote,
      },
    });
  }

  #end(last: Parameters<Outbox["end"]>[0]): void {
    this.#outbox?.end(last);
    this.#outbox = undefined;
  }

  /** What a context sends after its turn has ended goes to the transcript, through the lease. */
  #context(contexts: Contexts): SandboxAgentContext {
    const sink: Sink = {
      send: (kind) => {
        if (!this.#outbox) return this.lease.send(kind);
        this.#outbox.add(kind.case === "log" ? { logs: [kind.value] } : { events: [kind.value] });
      },
    };
    const { turn, traceHeaders } = this.request;
    const ctx = contexts.make({ turn, signal: this.#controller.signal }, sink, traceHeaders);
    this.#outbox?.add({ secrets: [...contexts.secrets] });
    const { mask } = ctx;
    const tooLate = (what: string) =>
      ctx.log(`${what} came after turn ${turn} had ended, and is not recorded.`);
    return Object.assign(ctx, {
      session: this.session,
      mask: (secret) => {
        mask(secret);
        if (secret) this.#outbox?.add({ secrets: [secret] });
      },
      reportUsage: (usage) => {
        this.#usage.add(usage);
        if (!this.#outbox) return tooLate(`The usage ${JSON.stringify(usage)}`);
        this.#outbox.setUsage(this.#usage.encode());
      },
      attach: (
        name,
        content,
        mimeType = typeof content === "string" ? "text/plain" : "application/octet-stream",
      ) => {
        if (!this.#outbox) return tooLate(`The attachment ${name}`);
        for (const data of pieces(content)) this.#outbox.add({ artifacts: [{ name, mimeType, data }] });
      },
    } satisfies Partial<SandboxAgentContext>);
  }
}

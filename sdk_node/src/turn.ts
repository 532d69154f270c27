import type { Agent, SandboxAgentContext, Turn } from "./agent.js";
import type { Contexts } from "./context.js";
import { Coverage, type SendRequest, TurnStatus } from "./gen/niceeval/protocol/v1/agent_pb.js";
import type { Lease } from "./lease.js";
import type { Session } from "./session.js";
import { Outbox, pieces, type ReplyStream } from "./transport.js";
import { UsageTotals } from "./usage.js";
import { checkTurn, decodeInput, encodeEnd, encodeFailure } from "./wire.js";

/** One call of the author's `send`, and the stream that carries its replies. */
export class RunningTurn {
  readonly #controller = new AbortController();
  readonly #outbox: Outbox;
  #ended = false;
  #cancelled = false;
  /** Whether it ended waiting for a person, and so may have left work behind. */
  waits = false;

  constructor(
    readonly request: SendRequest,
    private readonly session: Session,
    private readonly lease: Lease,
    private readonly contexts: Contexts,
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

  async run(agent: Agent): Promise<void> {
    try {
      const ctx = this.#begin();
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
    if (this.#ended) return;
    this.#outbox.end(last);
    this.#ended = true;
    this.contexts.endTurn(this.session);
  }

  #begin(): SandboxAgentContext {
    const { contexts, session, request } = this;
    const outbox = this.#outbox;
    const totals = new UsageTotals();
    contexts.beginTurn(session, {
      isOpen: () => outbox.isOpen(),
      send(kind) {
        if (kind.case === "log") outbox.add({ logs: [kind.value] });
        else if (kind.case === "event") outbox.add({ events: [kind.value] });
        else outbox.add({ addedUsage: [kind.value] });
      },
      mask: (secrets) => outbox.add({ secrets }),
      sumUsage(usage) {
        totals.add(usage);
        outbox.setUsage(totals.encode());
      },
      attach(name, whole, mimeType) {
        for (const data of pieces(whole)) outbox.add({ artifacts: [{ name, mimeType, data }] });
      },
    });
    const owner = { turn: request.turn, signal: this.#controller.signal };
    return Object.assign(contexts.make(owner, this.lease, session, request), { session });
  }
}

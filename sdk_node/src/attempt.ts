import type { Agent, Cleanup } from "./agent.js";
import { Contexts, type Sink } from "./context.js";
import type { AttemptStart, SendRequest } from "./gen/niceeval/protocol/v1/agent_pb.js";
import { stringifyJson } from "./json.js";
import type { Lease } from "./lease.js";
import { Session } from "./session.js";
import { within } from "./time.js";
import type { ReplyStream } from "./transport.js";
import { RunningTurn } from "./turn.js";
import { encodeAbilities, encodeFailure, type Failure } from "./wire.js";

/** How long teardown waits for a `setup` or `send` that ignores its signal. */
const GRACE_MS = 10_000;

const ENDED = "The attempt was torn down.";
const STOPPED = "The adapter was told to stop.";

/** One attempt's life: setup, its sessions and turns, and a teardown that happens once. */
export class Attempt {
  readonly #contexts: Contexts;
  readonly #lifetime = new AbortController();
  readonly #sessions = new Map<string, Session>();
  readonly #running = new Map<RunningTurn, Promise<void>>();
  readonly #waiting: RunningTurn[] = [];
  readonly #cancelledTurns = new Set<number>();
  #setup: Promise<unknown> = Promise.resolve();
  #cleanup: Cleanup | undefined;
  #closing: Promise<Failure[]> | undefined;
  #ready = false;

  constructor(
    private readonly agent: Agent,
    start: AttemptStart,
    readonly lease: Lease,
    private readonly onClosed: () => void,
  ) {
    this.#contexts = new Contexts(start, lease);
  }

  get takesTurns(): boolean {
    return this.#ready && !this.#closing;
  }

  async open(): Promise<void> {
    try {
      const manifestJson = await (this.#setup = this.#runSetup());
      this.#lifetime.signal.throwIfAborted();
      this.lease.send({ case: "ready", value: { manifestJson, ...encodeAbilities(this.agent) } });
      this.#ready = true;
    } catch (error) {
      await this.abandon(encodeFailure(error));
    }
  }

  async #runSetup(): Promise<string> {
    const { definition } = this.agent;
    let manifestJson = "";
    this.#contexts.prepare(this.agent);
    const ctx = Object.assign(this.#contexts.make({ turn: 0, signal: this.#lifetime.signal }, this.lease), {
      reportManifest: (manifest: unknown) => {
        if (this.#ready) throw new Error("The manifest has been sent. Call reportManifest during setup.");
        manifestJson = stringifyJson(manifest);
      },
    });
    const cleanup = await definition.setup?.(ctx);
    if (typeof cleanup === "function") this.#cleanup = cleanup;
    if (ctx.telemetry && !ctx.signal.aborted) {
      try {
        await definition.tracing?.configure?.(
          (this.agent.kind === "sandbox" ? ctx.sandbox : undefined)!,
          ctx,
        );
      } catch (error) {
        this.#contexts.logTracingError(error);
      }
    }
    return manifestJson;
  }

  isMidTurn(sessionKey: string): boolean {
    return [...this.#running.keys()].some((turn) => turn.request.sessionKey === sessionKey);
  }

  /** Starts a turn, and returns what to call if its stream breaks. */
  send(request: SendRequest, stream: ReplyStream): () => void {
    const session = this.#sessions.get(request.sessionKey) ?? new Session();
    this.#sessions.set(request.sessionKey, session);
    const turn = new RunningTurn(request, session, this.lease, this.#contexts, stream);
    if (this.#cancelledTurns.has(request.turn)) turn.cancel();
    const ended = turn.run(this.agent).then(() => {
      this.#running.delete(turn);
      if (turn.waits) this.#waiting.push(turn);
    });
    this.#running.set(turn, ended);
    return () => {
      if (this.#running.has(turn)) turn.abort("The runner stopped listening to the turn.");
    };
  }

  /** Cancels a turn. The number is remembered, because CancelTurn may arrive before the turn's Send. */
  cancelTurn(number: number): void {
    this.#cancelledTurns.add(number);
    for (const turn of this.#running.keys()) if (turn.request.turn === number) turn.cancel();
  }

  /** Abandons the attempt because the adapter is stopping, and tells its turns and its lease. */
  stop(): Promise<void> {
    for (const turn of this.#running.keys()) turn.abort(STOPPED);
    return this.abandon(encodeFailure(STOPPED));
  }

  /** Tears down without being asked to, and ends the lease, with a failure if one is given. */
  async abandon(failure?: Failure): Promise<void> {
    const first = !this.#closing;
    const failures = await this.close(this.lease, new AbortController().signal);
    for (const { stack, message } of first ? failures : []) {
      console.error(`Teardown failed: ${stack || message}`);
    }
    this.lease.end(failure && { case: "failure", value: failure });
  }

  /** Runs the cleanup and the teardown, on the first call only, and returns what they threw. */
  close(sink: Sink, signal: AbortSignal): Promise<Failure[]> {
    return (this.#closing ??= this.#close(sink, signal).finally(this.onClosed));
  }

  async #close(sink: Sink, signal: AbortSignal): Promise<Failure[]> {
    this.#lifetime.abort(new DOMException(ENDED, "AbortError"));
    for (const turn of [...this.#running.keys(), ...this.#waiting]) turn.abort(ENDED);
    await within(GRACE_MS, Promise.allSettled([this.#setup, ...this.#running.values()]));
    for (const turn of this.#running.keys()) turn.abandon();

    const failures: Failure[] = [];
    const masked = (text: string) => this.#contexts.masked(text);
    const ctx = this.#contexts.make(
      { turn: 0, signal },
      {
        isOpen: () => sink.isOpen(),
        send: (kind) => sink.send(kind.case === "log" ? { case: "log", value: masked(kind.value) } : kind),
      },
    );
    for (const hook of [() => this.#runCleanup(), () => this.agent.definition.teardown?.(ctx)]) {
      try {
        await hook();
      } catch (error) {
        const { message, stack } = encodeFailure(error);
        failures.push({ message: masked(message), stack: masked(stack) });
      }
    }
    for (const loss of this.#contexts.giveUpWaiting()) ctx.log(loss);
    // A setup that outlasted the grace period may still return a cleanup.
    this.#setup
      .then(
        () => this.#runCleanup(),
        () => {},
      )
      .catch(console.error);
    return failures;
  }

  #runCleanup(): unknown {
    const cleanup = this.#cleanup;
    this.#cleanup = undefined;
    return cleanup?.();
  }
}

import { setMaxListeners } from "node:events";
import type { Agent, AttemptContext, Telemetry, WithSandbox } from "./agent.js";
import type { AttemptStart, SendRequest } from "./gen/niceeval/protocol/v1/agent_pb.js";
import type { Usage } from "./events.js";
import { parseJson } from "./json.js";
import type { Lease } from "./lease.js";
import { type Owner, SandboxClient } from "./sandbox-client.js";
import { SandboxError } from "./sandbox.js";
import type { Session } from "./session.js";
import { encodeUsage, type WireUsage } from "./usage.js";
import { encodeEvent, encodeFailure, encodeLog } from "./wire.js";

const ENDED = "Events or usage came after their attempt had ended. Await that work in teardown.";
const tooLate = (what: string) => `${what} came after the last turn, so it is not stored.`;

type Report =
  | { case: "event"; value: ReturnType<typeof encodeEvent> }
  | { case: "usage"; value: WireUsage }
  | { case: "log"; value: string };

/** A stream that takes events, usage and logs: a turn's, the lease, or Teardown's. */
export interface Sink {
  isOpen(): boolean;
  send(kind: Report): void;
}

/** A running turn's stream, which alone can carry attachments. */
export interface TurnSink extends Sink {
  /** Sends the totals by model, which is all that a runner of revision 1 takes. */
  sumUsage(usage: Usage): void;
  attach(name: string, data: Uint8Array, mimeType: string): void;
  mask(secrets: string[]): void;
}

/**
 * Makes the part of `ctx` that an attempt's hooks and turns have in common. A report goes to its
 * session's running turn, whichever turn's `ctx` made it. With no such turn, it goes to the
 * context's own sink. Attachments, and usage for a runner of revision 1, wait for the next turn.
 */
export class Contexts {
  /** All that was masked. Streams overtake each other, so each turn repeats them on its own. */
  readonly #secrets = new Set<string>();
  readonly #turns = new Map<Session | undefined, TurnSink>();
  readonly #postponed: { what: string; report: (turn: TurnSink) => void }[] = [];
  readonly #state = {};
  #flags: Record<string, unknown> = {};
  #fixture: unknown;
  #tornDown = false;
  #hasWarned = false;
  #tracingEnv: Record<string, string> = {};

  constructor(
    private readonly start: AttemptStart,
    private readonly lease: Lease,
  ) {}

  /** Parses the flags and the fixture, and gets the tracing variables. It can throw, so setup calls it. */
  prepare({ definition: { tracing } }: Agent): void {
    const { flagsJson, fixtureJson, otlpEndpoint } = this.start;
    this.#flags = (parseJson(flagsJson || "{}") ?? {}) as Record<string, unknown>;
    this.#fixture = fixtureJson ? parseJson(fixtureJson) : undefined;
    if (!otlpEndpoint) return;
    try {
      this.#tracingEnv = tracing?.env?.(otlpEndpoint) ?? {};
    } catch (error) {
      this.logTracingError(error);
    }
  }

  /** Hides the secrets in text for the Teardown stream or stderr, which cannot announce them. */
  masked(text: string): string {
    const longestFirst = [...this.#secrets].sort((a, b) => b.length - a.length);
    return longestFirst.reduce((rest, secret) => rest.replaceAll(secret, "***"), text);
  }

  logTracingError(error: unknown): void {
    this.lease.send({ case: "log", value: `Tracing could not be set up: ${encodeFailure(error).message}` });
  }

  beginTurn(session: Session, turn: TurnSink): void {
    this.#turns.set(session, turn);
    turn.mask([...this.#secrets]);
    for (const { report } of this.#postponed.splice(0)) report(turn);
  }

  endTurn(session: Session): void {
    this.#turns.delete(session);
  }

  /** Ends the wait for a next turn, and says of each report that waited that it is lost. */
  giveUpWaiting(): string[] {
    this.#tornDown = true;
    const losses = this.#postponed.splice(0).map(({ what }) => tooLate(what));
    if (losses[0]) this.#warn(losses[0]);
    return losses;
  }

  /** Tells stderr of the attempt's first loss only, because a stray task may report without end. */
  #warn(text: string): void {
    if (!this.#hasWarned) console.error(`niceeval: ${this.masked(text)}`);
    this.#hasWarned = true;
  }

  /** The session's running turn, unless the runner has hung up on it. */
  #openTurn(session?: Session): TurnSink | undefined {
    const turn = this.#turns.get(session);
    return turn?.isOpen() ? turn : undefined;
  }

  make(
    owner: Owner,
    sink: Sink,
    session?: Session,
    { sessionKey, traceHeaders = {} }: Partial<Pick<SendRequest, "sessionKey" | "traceHeaders">> = {},
  ): AttemptContext & WithSandbox {
    const { start, lease } = this;
    const send = (kind: Report) => {
      const turn = this.#openTurn(session);
      if (turn) turn.send(kind);
      else if (sink !== lease && sink.isOpen()) sink.send(kind);
      else if (lease.isOpen()) lease.send(kind, { sessionKey });
      else if (kind.case !== "log") this.#warn(ENDED);
    };
    const onTurn = (what: string, report: (turn: TurnSink) => void) => {
      const turn = this.#openTurn(session);
      if (turn) report(turn);
      else if (this.#tornDown) this.#warn(tooLate(what));
      else this.#postponed.push({ what, report });
    };
    // Each process and request that is open listens to it.
    setMaxListeners(0, owner.signal);
    const ctx: AttemptContext = {
      attemptId: start.attemptId,
      experimentId: start.experimentId || undefined,
      suite: start.suite || undefined,
      runId: start.runId || undefined,
      evalId: start.evalId || undefined,
      model: start.model || undefined,
      reasoningEffort: start.reasoningEffort || undefined,
      flags: this.#flags,
      fixture: this.#fixture,
      state: this.#state,
      telemetry: this.#telemetry(traceHeaders),
      signal: owner.signal,
      emit(...events) {
        for (const event of events) send({ case: "event", value: encodeEvent(event) });
      },
      log: (text) => send({ case: "log", value: encodeLog(text) }),
      mask: (secret) => {
        if (!secret || this.#secrets.has(secret)) return;
        this.#secrets.add(secret);
        lease.send({ case: "secret", value: secret });
        for (const turn of this.#turns.values()) turn.mask([secret]);
      },
      gateway(url, key = "", headers = {}) {
        ctx.mask(key);
        return lease.openGateway({ url, key, headers });
      },
      reportUsage({ ...usage }) {
        // A bad amount throws here, even if the report must wait.
        const value = encodeUsage(usage);
        if (start.revision >= 2) return send({ case: "usage", value });
        const what = `The usage ${JSON.stringify(usage)}, which this runner takes only in a turn (upgrade niceeval),`;
        onTurn(what, (turn) => turn.sumUsage(usage));
      },
      attach(name, data, mimeType = typeof data === "string" ? "text/plain" : "application/octet-stream") {
        const copy = Buffer.from(data);
        onTurn(`The attachment ${name}`, (turn) => turn.attach(name, copy, mimeType));
      },
    };
    const sandbox = start.sandbox && new SandboxClient(start.sandbox, lease, owner);
    // Enumerable only when present, so that spreading or printing a context never throws.
    return Object.defineProperty(ctx, "sandbox", {
      enumerable: !!sandbox,
      get: () => sandbox ?? noSandbox(),
    }) as AttemptContext & WithSandbox;
  }

  #telemetry(headers: Record<string, string>): Telemetry | undefined {
    const endpoint = this.start.otlpEndpoint;
    if (!endpoint) return undefined;
    const env: Record<string, string> = {
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: endpoint,
      OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: "http/protobuf",
      ...this.#tracingEnv,
    };
    if (headers.traceparent) env.TRACEPARENT = headers.traceparent;
    if (headers.tracestate) env.TRACESTATE = headers.tracestate;
    return { endpoint, env, headers };
  }
}

function noSandbox(): never {
  throw new SandboxError(
    "This attempt has no sandbox. Define the agent with defineSandboxAgent.",
    "unsupported",
  );
}

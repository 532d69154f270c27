import { setMaxListeners } from "node:events";
import type { Agent, AttemptContext, Telemetry, WithSandbox } from "./agent.js";
import type { AttemptStart } from "./gen/niceeval/protocol/v1/agent_pb.js";
import { parseJson } from "./json.js";
import type { Lease } from "./lease.js";
import { type Owner, SandboxClient } from "./sandbox-client.js";
import { SandboxError } from "./sandbox.js";
import { encodeEvent, encodeFailure, encodeLog } from "./wire.js";

/** Where a hook's events and logs go. Setup and Teardown replies share these two kinds. */
export interface Sink {
  send(kind: { case: "event"; value: ReturnType<typeof encodeEvent> } | { case: "log"; value: string }): void;
}

/** Makes the part of `ctx` that an attempt's hooks and turns have in common. */
export class Contexts {
  /** All that was masked. Streams overtake each other, so each turn repeats them on its own. */
  readonly secrets = new Set<string>();
  readonly #state = {};
  #flags: Record<string, unknown> = {};
  #fixture: unknown;
  #tracingEnv: Record<string, string> = {};

  constructor(
    private readonly start: AttemptStart,
    private readonly lease: Lease,
  ) {}

  /** The steps that can throw, which belong to setup. */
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

  /** For the Teardown stream and stderr, which cannot announce a secret. */
  masked(text: string): string {
    const longestFirst = [...this.secrets].sort((a, b) => b.length - a.length);
    return longestFirst.reduce((rest, secret) => rest.replaceAll(secret, "***"), text);
  }

  logTracingError(error: unknown): void {
    this.lease.send({ case: "log", value: `Tracing could not be set up: ${encodeFailure(error).message}` });
  }

  make(owner: Owner, sink: Sink, traceHeaders: Record<string, string> = {}): AttemptContext & WithSandbox {
    const { start, lease } = this;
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
        for (const event of events) sink.send({ case: "event", value: encodeEvent(event) });
      },
      log: (text) => sink.send({ case: "log", value: encodeLog(text) }),
      mask: (secret) => {
        if (!secret || this.secrets.has(secret)) return;
        this.secrets.add(secret);
        lease.send({ case: "secret", value: secret });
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

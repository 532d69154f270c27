import type { AgentEvent, Usage } from "./events.js";
import type { HistoryMessage } from "./history.js";
import type { Sandbox } from "./sandbox.js";
import type { Session } from "./session.js";

type Awaitable<T> = T | Promise<T>;

/** A file that the eval sent with a turn. */
export interface InputFile {
  name: string;
  mimeType: string;
  data: Uint8Array;
}

/** The answer to an input request: an option or free text. */
export interface InputResponse {
  requestId: string;
  optionId?: string;
  text?: string;
}

/** What the eval sent for one turn. */
export interface TurnInput {
  /** On a turn that answers input requests, the answers as readable text. */
  text: string;
  files: InputFile[];
  responses: InputResponse[];
  /**
   * The messages before `text`, if the eval started the session from some. Only the session's first turn has
   * them, and only for an agent with `acceptsHistory`. Give them to the model, as with `chatMessages`. Do not run
   * their calls, or emit them as events.
   */
  history?: HistoryMessage[];
}

/** The result of one turn, which `send` returns. */
export interface Turn {
  /** By default `completed`. `failed` is for an agent that did badly; a broken adapter throws. */
  status?: "completed" | "failed" | "waiting";
  /** These follow the events that were emitted. */
  events?: readonly AgentEvent[];
  /** Added as by `ctx.reportUsage`. */
  usage?: Usage | readonly Usage[];
  /** Structured output. */
  data?: unknown;
  /** Whether the events are all that the agent did. Leave `complete` to converters. */
  coverage?: "complete" | "partial";
  /** For partial coverage, what was lost. */
  coverageNote?: string;
}

/** Where the agent should send its traces. */
export interface Telemetry {
  /** The OTLP/HTTP traces URL, as the agent can reach it. */
  endpoint: string;
  /** Variables that make a process export its spans there. */
  env: Record<string, string>;
  /** This turn's W3C trace context, to forward to the agent. Empty outside a turn. */
  headers: Record<string, string>;
}

/** What an agent is given in place of a model API's base URL and its key. Both end with the attempt. */
export interface Gateway {
  url: string;
  token: string;
}

/** What `setup` and `teardown` get. A value that the runner did not set is `undefined`. */
export interface AttemptContext {
  readonly attemptId: string;
  readonly experimentId?: string;
  readonly suite?: string;
  readonly runId?: string;
  readonly evalId?: string;
  readonly model?: string;
  readonly reasoningEffort?: string;
  readonly flags: Record<string, unknown>;
  readonly fixture: unknown;
  /** Free for the adapter's own use, and shared by the attempt's setup, sessions and teardown. */
  readonly state: Record<string, unknown>;
  /** Present when tracing is on. */
  readonly telemetry?: Telemetry;
  /** Aborts when the work in hand is no longer wanted. */
  readonly signal: AbortSignal;
  /** Sends events now, into the session's running turn. With none running, they still count for the session. */
  emit(this: void, ...events: AgentEvent[]): void;
  log(this: void, text: string): void;
  /** Has the runner hide a value in all that it stores or prints. Call it before the first use. */
  mask(this: void, secret: string): void;
  /** Reports one request to a model. Outside a turn, as in `setup`, it is billed to the attempt. */
  reportUsage(this: void, usage: Usage): void;
  /**
   * Has the runner stand between the agent and the model API at `url`, to keep the key and count the tokens.
   * It adds `headers` to each request. Report usage as before: the larger figure is billed, never both.
   * With no sandbox, the gateway is on the runner's loopback. It rejects with a `SandboxError`.
   */
  gateway(this: void, url: string, key?: string, headers?: Record<string, string>): Promise<Gateway>;
  /** Stores a file with the attempt. Parts with one name are joined. */
  attach(this: void, name: string, data: string | Uint8Array, mimeType?: string): void;
}

/** The context that `setup` gets. */
export interface SetupContext extends AttemptContext {
  /** Says what setup installed: skills, plugins, MCP servers. It must hold no secrets. */
  reportManifest(this: void, manifest: unknown): void;
}

/** What `send` gets. */
export interface AgentContext extends AttemptContext {
  readonly session: Session;
}

/** The part of a context that only a sandbox agent has. */
export interface WithSandbox {
  readonly sandbox: Sandbox;
}

/** The context that a sandbox agent's `send` gets. */
export type SandboxAgentContext = AgentContext & WithSandbox;

/** Maps native spans onto the OpenTelemetry GenAI conventions. */
export interface SpanRule {
  /** A glob over the span's name. */
  name: string;
  hasAttributes?: string[];
  /** The value for `gen_ai.operation.name`. */
  operation: string;
  /** From each canonical attribute to the native one that it is copied from. */
  copyAttributes?: Record<string, string>;
}

/** The settings of an agent that exports OpenTelemetry traces. */
export interface Tracing<Extra = unknown> {
  /** Adds to the standard OTLP variables in `ctx.telemetry.env`. */
  env?(endpoint: string): Record<string, string>;
  /** Runs after setup, when tracing is on. If it throws, that is logged and the attempt goes on. */
  configure?(
    sandbox: Extra extends WithSandbox ? Sandbox : undefined,
    ctx: AttemptContext & Extra,
  ): Awaitable<void>;
  /** The first match wins. */
  spanRules?: SpanRule[];
  /** One receiver for the whole run, as a long-lived service needs. */
  sharedReceiver?: boolean;
}

/** A function that `setup` may return. It runs before `teardown`. */
export type Cleanup = () => unknown;

/** The options of `defineAgent` and `defineSandboxAgent`. */
export interface AgentDefinition<Extra = unknown> {
  name: string;
  /** Change it whenever behaviour may change. Without one, results are never reused. */
  version?: string;
  send(input: TurnInput, ctx: AgentContext & Extra): Awaitable<Turn | void>;
  /** Runs once for each attempt, and may return a cleanup. */
  setup?(ctx: SetupContext & Extra): Awaitable<Cleanup | void>;
  /** Runs exactly once, after the cleanup, also when setup threw or the runner vanished. */
  teardown?(ctx: AttemptContext & Extra): Awaitable<void>;
  tracing?: Tracing<Extra>;
  /** Attempts at once, over all runners. By default there is no limit. */
  maxConcurrency?: number;
  /** Set it if `send` continues from `input.history`. Without it, an eval that gives a history is errored. */
  acceptsHistory?: boolean;
}

/** An agent that is ready for `serve`. */
export interface Agent {
  readonly kind: "remote" | "sandbox";
  readonly definition: AgentDefinition<WithSandbox>;
}

/** Defines an agent that needs no sandbox. Throws if it has no name or no `send`. */
export function defineAgent(definition: AgentDefinition): Agent {
  return checked({ kind: "remote", definition });
}

/** Defines an agent that works in a sandbox, which the runner prepares for each attempt. */
export function defineSandboxAgent(definition: AgentDefinition<WithSandbox>): Agent {
  return checked({ kind: "sandbox", definition });
}

function checked(agent: Agent): Agent {
  const { name, maxConcurrency = 0 } = agent.definition;
  if (!name) throw new TypeError("An agent needs a name.");
  if (typeof agent.definition.send !== "function") {
    throw new TypeError(`The agent ${name} needs a send function.`);
  }
  if (!Number.isInteger(maxConcurrency) || maxConcurrency < 0) {
    throw new RangeError(
      `The agent ${name} has maxConcurrency ${maxConcurrency}. Give a whole number, or 0 for no limit.`,
    );
  }
  return agent;
}

/** Throw it when a fresh attempt may well succeed and is safe to run, as after a rate limit. */
export class Retryable extends Error {
  override readonly name = "Retryable";
  readonly retryAfterMs: number;

  constructor(message: string, options: ErrorOptions & { retryAfterMs?: number } = {}) {
    super(message, options);
    this.retryAfterMs = options.retryAfterMs ?? 0;
  }
}

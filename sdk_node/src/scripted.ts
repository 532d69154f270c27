/** The agent of docs/scripted-agent.md: it carries out a turn's text through the SDK's public API. */
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type AgentDefinition,
  type AgentEvent,
  type AttemptContext,
  chatMessages,
  defineAgent,
  defineSandboxAgent,
  parseJson,
  Retryable,
  type RunOptions,
  type SandboxAgentContext,
  SandboxError,
  type SandboxProcess,
  serve,
  type SetupContext,
  type Turn,
  type TurnInput,
  type Usage,
} from "./index.js";

/** The fields of all steps together. */
interface Step extends Turn, Usage, RunOptions {
  do: string;
  event: AgentEvent;
  repeat?: number;
  text: string;
  name: string;
  value: unknown;
  bytes: number;
  seconds: number;
  message: string;
  retryable?: boolean;
  retryAfterMs?: number;
  id: string;
  items: unknown[];
  key: string;
  steps: Step[];
  argv: string[];
  script: string;
  path: string;
  executable?: boolean;
  outlive?: boolean;
  close?: boolean;
  url: string;
  headers?: Record<string, string>;
}

/** A step that needs what its hook or turn lacks throws. */
type Context = SandboxAgentContext & SetupContext;
type Steps<Result> = Record<string, (step: Step, ctx: Context, input?: TurnInput) => Result>;

const open = new Set<string>();
const cleanups: Record<string, number> = {};
const teardowns: Record<string, number> = {};

const sha256 = (data: Uint8Array) => createHash("sha256").update(data).digest("hex");
const orNull = (fields: Record<string, unknown>) =>
  Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, value ?? null]));

function spawned(ctx: Context): SandboxProcess {
  const child = ctx.state.child as SandboxProcess | undefined;
  if (!child) throw new Error("No process was spawned.");
  return child;
}

function background({ state }: AttemptContext): Promise<unknown>[] {
  return (state.background ??= []) as Promise<unknown>[];
}

const effects: Steps<unknown> = {
  emit({ event, repeat = 1 }, ctx) {
    for (let i = 0; i < repeat; i++) ctx.emit(event);
  },
  usage: (
    {
      model,
      inputTokens,
      outputTokens,
      cacheReadTokens,
      cacheWriteTokens,
      cacheWrite1hTokens,
      requests,
      costUSD,
    },
    ctx,
  ) =>
    ctx.reportUsage({
      model,
      inputTokens,
      outputTokens,
      cacheReadTokens,
      cacheWriteTokens,
      cacheWrite1hTokens,
      requests,
      costUSD,
    }),
  log: ({ text }, ctx) => ctx.log(text),
  mask: ({ text }, ctx) => ctx.mask(text),
  attach: ({ name, text }, ctx) => ctx.attach(name, text),
  manifest: ({ value }, ctx) => ctx.reportManifest(value),
  big({ bytes }, ctx) {
    ctx.emit({ type: "action.called", callId: "big", name: "big" });
    ctx.emit({ type: "action.result", callId: "big", output: "x".repeat(bytes) });
  },
  broken: (_, ctx) => ctx.emit({ type: "message", text: "a\ud800b" }),
  sleep: ({ seconds }, { signal }) => sleep(Math.min(seconds * 1000, 2 ** 31 - 1), undefined, { signal }),
  throw({ message, retryable, retryAfterMs }) {
    throw retryable ? new Retryable(message, { retryAfterMs }) : new Error(message);
  },
  capture: ({ id }, ctx) => ctx.session.capture(id),
  commit: ({ items }, ctx) => ctx.session.history.commit(items),
  set: ({ key, value }, ctx) => (ctx.session.state[key] = value),
  hold: ({ value }, ctx) => ctx.session.hold(value),
  then: ({ steps }, ctx) => ctx.session.hold(steps),
  keep: (_, ctx) => ctx.session.hold(ctx),
  kept: ({ steps }, ctx, input) => perform(steps, ctx.session.take<Context>()!, input),
  later({ steps, seconds = 0 }, ctx, input) {
    background(ctx).push(sleep(seconds * 1000).then(() => perform(steps, ctx, input)));
  },
  write: ({ path, text, repeat = 1, executable }, ctx) =>
    ctx.sandbox.write(path, text.repeat(repeat), { executable }),
  spawn: ({ argv, outlive }, ctx) => (ctx.state.child = ctx.sandbox.spawn(argv, { outlive })),
  async stdin({ text = "", close }, ctx) {
    const { stdin } = spawned(ctx);
    await new Promise<unknown>((sent) =>
      close ? stdin.end(text, () => sent(null)) : stdin.write(text, sent),
    );
  },
  kill: (_, ctx) => spawned(ctx).kill(),
};

const queries: Steps<unknown> = {
  context: (_, { model, reasoningEffort, flags, fixture, attemptId, experimentId, suite, runId, evalId }) =>
    orNull({ model, reasoningEffort, flags, fixture, attemptId, experimentId, suite, runId, evalId }),
  input: (_, __, input) =>
    input && {
      text: input.text,
      files: input.files.map(({ name, mimeType, data }) => ({
        name,
        mimeType,
        size: data.length,
        sha256: sha256(data),
      })),
      responses: input.responses.map(({ requestId, optionId, text }) =>
        orNull({ requestId, optionId, text }),
      ),
    },
  history: (_, __, input) => ({
    messages: chatMessages(input?.history),
    statuses: (input?.history ?? []).flatMap(({ toolCalls }) => toolCalls.map(({ status }) => status)),
  }),
  telemetry: (_, { telemetry }) => telemetry && { endpoint: telemetry.endpoint, headers: telemetry.headers },
  session: (_, { session }) =>
    orNull({ id: session.id, history: session.history.get(), state: { ...session.state } }),
  take: (_, ctx) => ctx.session.take(),
  counts: () => ({ open: open.size, cleanups: { ...cleanups }, teardowns: { ...teardowns } }),
  sandbox: (_, { sandbox: { id, workdir, home } }) => ({ id, workdir, home }),
  network: (_, ctx) => ctx.sandbox.network,
  gateway: ({ url, key, headers }, ctx) => ctx.gateway(url, key, headers),
  run: (step, ctx) => ctx.sandbox.run(step.argv, step),
  shell: (step, ctx) => ctx.sandbox.shell(step.script, step),
  async read({ path }, ctx) {
    const data = await ctx.sandbox.readBytes(path);
    const text = [...data.toString("utf8", 0, 4004)].slice(0, 1000).join("");
    return { size: data.length, sha256: sha256(data), text };
  },
  readline: async (_, ctx) => (await spawned(ctx).lines(ctx).next()).value as unknown,
  wait: (_, ctx) => spawned(ctx).wait(ctx),
};

async function perform(steps: unknown, ctx: AttemptContext, input?: TurnInput): Promise<Turn> {
  const values: unknown[] = [];
  const collected = () => (values.length > 0 ? values : undefined);
  for (const step of (steps ?? []) as Step[]) {
    if (step.do === "end") {
      const { status, events, data = collected(), coverage, coverageNote } = step;
      return { status, events, data, coverage, coverageNote };
    }
    const table = [effects, queries].find((known) => Object.hasOwn(known, step.do));
    if (!table) throw new Error(`Unknown step: ${step.do}`);
    try {
      const value = await table[step.do]?.(step, ctx as Context, input);
      if (table === queries) values.push(value ?? null);
    } catch (error) {
      if (!(error instanceof SandboxError)) throw error;
      values.push({ error: error.code });
    }
  }
  return { data: collected() };
}

function script(text: string): unknown {
  try {
    const steps = parseJson(text);
    if (Array.isArray(steps)) return steps;
  } catch {
    // Not a script.
  }
  return [{ do: "emit", event: { type: "message", text } }];
}

function count(counts: Record<string, number>, { flags, attemptId }: AttemptContext): void {
  if (flags.count === true) counts[attemptId] = (counts[attemptId] ?? 0) + 1;
}

const { SCRIPTED_HISTORY, SCRIPTED_KIND, SCRIPTED_MAX_CONCURRENCY, SCRIPTED_TRACING } = process.env;

const definition: AgentDefinition = {
  name: "scripted",
  version: "1",
  maxConcurrency: Number(SCRIPTED_MAX_CONCURRENCY ?? 0),
  acceptsHistory: SCRIPTED_HISTORY !== "off",
  tracing: SCRIPTED_TRACING
    ? { sharedReceiver: SCRIPTED_TRACING === "shared", spanRules: [{ name: "native.*", operation: "chat" }] }
    : undefined,
  async setup(ctx) {
    open.add(ctx.attemptId);
    await perform(ctx.flags.setup, ctx);
    return () => count(cleanups, ctx);
  },
  send(input, ctx) {
    const held = input.responses.length > 0 ? ctx.session.take() : undefined;
    return perform(held ?? script(input.text), ctx, input);
  },
  async teardown(ctx) {
    try {
      await Promise.all(background(ctx));
      await perform(ctx.flags.teardown, ctx);
    } finally {
      open.delete(ctx.attemptId);
      count(teardowns, ctx);
    }
  },
};

await serve(SCRIPTED_KIND === "sandbox" ? defineSandboxAgent(definition) : defineAgent(definition));

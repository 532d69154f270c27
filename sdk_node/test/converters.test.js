/** The converters as pure folds: on what the real libraries yielded, on their quirks, and on damaged input. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as sdk from "@niceeval/sdk";
import fc from "fast-check";
import { retryDelay } from "../dist/converters/errors.js";
import { StreamEventSchema } from "../dist/gen/niceeval/protocol/v1/events_pb.js";
import { encode } from "../dist/transport.js";
import { UsageTotals } from "../dist/usage.js";
import { encodeEnd, encodeEvent } from "../dist/wire.js";
import { answer, talk } from "./support/talk.js";

const FILES = {
  "ai-sdk": sdk.AiSdk,
  "ui-message-stream": sdk.UiMessageStream,
  "claude-agent": sdk.ClaudeAgent,
  "codex-thread": sdk.CodexThread,
  pi: sdk.Pi,
  // Written by hand. The Python converters of Claude and pi run these and the recorded ones too.
  "claude-agent-edges": sdk.ClaudeAgent,
  "pi-edges": sdk.Pi,
  "openai-agents-js": sdk.OpenAIAgents,
  "openai-agents": sdk.OpenAIAgents, // Recorded from the Python library, and shared with the Python SDK.
};
const VECTORS = Object.entries(FILES).flatMap(([file, Kind]) =>
  JSON.parse(readFileSync(new URL(`../../tests/vectors/${file}.json`, import.meta.url))).map((vector) => ({
    Kind,
    file,
    ...vector,
  })),
);
const SEEDED = { seed: 1, numRuns: 1500 };
const BROKE_OFF = /ended before its turn did/;

const json = (value) => JSON.parse(JSON.stringify(value));
const wire = (events) =>
  events.map((event) => encode(StreamEventSchema, encodeEvent(event)).toString("latin1"));

function fed(Kind, items) {
  const converter = new Kind();
  for (const item of items) converter.feed(item);
  return converter;
}

const fold = (Kind, items) => fed(Kind, items).end();

test("recorded vectors", () => {
  for (const { Kind, file, name, items, events, status, coverage, usage, data } of VECTORS) {
    const turn = fold(Kind, items);
    const made = [wire(turn.events), turn.status, turn.coverage, json(turn.usage)];
    assert.deepEqual(made, [wire(events), status, coverage, usage], `${file}: ${name}`);
    if (data) assert.deepEqual(turn.data, data);
  }
});

test("a UI message is built as the AI SDK builds it", () => {
  const recorded = VECTORS.filter(({ message }) => message);
  assert.ok(recorded.length > 0);
  for (const { name, items, message } of recorded) {
    assert.deepEqual(json(fed(sdk.UiMessageStream, items).message), message, name);
  }
});

test("anything unknown, anywhere, drops the claim and loses nothing else", () => {
  const stranger = fc.constantFrom({ type: "novel" }, {}, null, undefined, 7, "text", [], Symbol("s"));
  const property = fc.property(fc.constantFrom(...VECTORS), fc.nat(), stranger, (vector, place, item) => {
    const turn = fold(vector.Kind, vector.items.toSpliced(place % (vector.items.length + 1), 0, item));
    assert.deepEqual([wire(turn.events), turn.coverage], [wire(vector.events), "partial"]);
    assert.match(turn.coverageNote, /unknown|could not be read/);
  });
  fc.assert(property, SEEDED);
});

const junk = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }),
  fc.constantFrom(undefined, -1, 1.5, 2 ** 60, NaN, 10n, "\ud800"),
);

/** Feeding never throws. Ending throws only what says that there is no turn, and what it gives can be sent. */
function survives(Kind, items) {
  const converter = fed(Kind, items);
  let turn;
  try {
    turn = converter.end();
  } catch (error) {
    return assert.equal(error.constructor, Error, error.stack);
  }
  wire(turn.events);
  encodeEnd(turn);
  for (const usage of turn.usage) new UsageTotals().add(usage);
  assert.equal(turn.status === "waiting", turn.events.at(-1)?.type === "input.requested");
}

test("damage anywhere never throws, nor makes what cannot be sent", () => {
  const path = fc.array(fc.nat(), { minLength: 1, maxLength: 5 });
  const property = fc.property(fc.constantFrom(...VECTORS), path, junk, (vector, path, value) => {
    const items = structuredClone(vector.items);
    let [holder, key] = [items, path[0] % items.length];
    for (const step of path.slice(1)) {
      const keys = typeof holder[key] === "object" ? Object.keys(holder[key] ?? {}) : [];
      if (keys.length > 0) [holder, key] = [holder[key], keys[step % keys.length]];
    }
    holder[key] = value;
    survives(vector.Kind, items);
  });
  fc.assert(property, { ...SEEDED, numRuns: 6000 });
});

test("items in any order, among junk, never throw", () => {
  for (const Kind of new Set(Object.values(FILES))) {
    const known = fc.constantFrom(...VECTORS.flatMap((vector) => (vector.Kind === Kind ? vector.items : [])));
    const items = fc.array(fc.oneof({ arbitrary: known, weight: 5 }, junk), { maxLength: 30, size: "max" });
    fc.assert(
      fc.property(items, (items) => survives(Kind, structuredClone(items))),
      { ...SEEDED, numRuns: 300 },
    );
  }
});

test("a stream that stops before its end marker is an error", () => {
  for (const { Kind, items } of VECTORS.filter(({ Kind }) => Kind !== sdk.OpenAIAgents)) {
    const end = items.findIndex(({ type }) =>
      ["finish", "result", "turn.completed", "agent_end"].includes(type),
    );
    assert.throws(() => fold(Kind, items.slice(0, end)), BROKE_OFF);
  }
});

test("a stream that breaks keeps its text, and is retried only while no tool has run", async (t) => {
  const outage = { type: "error", error: Object.assign(new Error("overloaded"), { statusCode: 529 }) };
  const call = { type: "tool-call", toolCallId: "c", toolName: "refund", input: {} };
  const { send } = await talk(t, (input, ctx) =>
    new sdk.AiSdk(ctx).read([
      input.text === "call" ? call : { type: "text-delta", id: "0", text: "half" },
      outage,
    ]),
  );
  assert.deepEqual(await send("say"), { error: "overloaded", retryable: true, events: ["say half"] });
  assert.deepEqual(await send("call"), { error: "overloaded", events: ["call refund"] });
  assert.equal((await send("say")).retryable, undefined);
});

test("a rate limit keeps the provider's delay, and a spent quota is not retried", () => {
  const limited = (more) => ({ statusCode: 429, message: "slow down", ...more });
  const delays = [
    limited({ responseHeaders: { "retry-after": "20" } }),
    { lastError: limited({ responseHeaders: { "retry-after": "2", "retry-after-ms": "1500" } }) },
    { status: 503, headers: new Headers({ "Retry-After": "3" }) },
    limited({ responseBody: '{"details": [{"retryDelay": "7s"}]}' }),
    limited(),
    limited({ code: "insufficient_quota" }),
    { status: 401 },
  ].map((error) => retryDelay(error));
  assert.deepEqual(delays, [20_000, 1500, 3000, 7000, 0, undefined, undefined]);
});

test("calls that share an id stay distinct, each with its own result", () => {
  for (const id of ["", "call_0"]) {
    const ai = (type, order) => ({ type, toolCallId: id, toolName: "f", input: order, output: order });
    const raw = (type, order) => ({ type, callId: id, name: "f", arguments: `${order}`, output: order });
    for (const { events, coverage } of [
      fold(sdk.AiSdk, [
        ai("tool-call", 1),
        ai("tool-call", 2),
        ai("tool-result", 2),
        ai("tool-result", 1),
        { type: "finish" },
      ]),
      fold(
        sdk.OpenAIAgents,
        ["function_call", "function_call_result"].flatMap((type) => [raw(type, 1), raw(type, 2)]),
      ),
    ]) {
      const inputs = new Map(events.slice(0, 2).map(({ callId, input }) => [callId, input]));
      assert.deepEqual([inputs.size, events.length, coverage], [2, 4, "complete"]);
      for (const { callId, output } of events.slice(2)) assert.equal(inputs.get(callId), output);
    }
  }
});

test("leading thoughts are no part of the reply, however they are split", () => {
  const whole = " <think>Canberra?</think>\n\nSydney";
  for (let cut = 0; cut < whole.length; cut++) {
    const deltas = [whole.slice(0, cut), whole.slice(cut)].map((delta) => ({
      type: "text-delta",
      id: "0",
      delta,
    }));
    const { events } = fold(sdk.UiMessageStream, [...deltas, { type: "finish" }]);
    assert.deepEqual(json(events), [
      { type: "thinking", text: "Canberra?" },
      { type: "message", text: "Sydney" },
    ]);
  }
});

test("a reply that was cut short fails the turn", () => {
  const assistant = { role: "assistant", content: [], stopReason: "length" };
  for (const turn of [
    fold(sdk.AiSdk, [{ type: "finish", finishReason: "length" }]),
    fold(sdk.UiMessageStream, [{ type: "finish", finishReason: "content-filter" }]),
    fold(sdk.Pi, [{ type: "message_end", message: assistant }, { type: "agent_end" }]),
    fold(sdk.ClaudeAgent, [{ type: "result", subtype: "error_max_turns", is_error: true }]),
  ]) {
    assert.deepEqual([turn.status, turn.events.map(({ type }) => type)], ["failed", ["error"]]);
  }
});

test("a request without counts is kept apart, so that no total looks whole", () => {
  const step = (usage) => ({ type: "finish-step", usage });
  const { usage } = fold(sdk.AiSdk, [
    step({ inputTokens: 5, outputTokens: 1 }),
    step({ inputTokens: 0, outputTokens: 0 }),
    { type: "finish" },
  ]);
  assert.deepEqual(json(usage), [
    { inputTokens: 5, outputTokens: 1, requests: 1 },
    { model: "(unmetered)", requests: 1 },
  ]);
});

test("Claude's tokens count once, behind a gateway that renames the model and opens with zeros", () => {
  const message = { id: "m", model: "alias", content: [], usage: { input_tokens: 0, output_tokens: 0 } };
  const used = { inputTokens: 12, outputTokens: 3, costUSD: 1, costBasis: "list" };
  const { usage } = fold(sdk.ClaudeAgent, [
    { type: "stream_event", event: { type: "message_start", message } },
    { type: "assistant", message },
    { type: "stream_event", event: { type: "message_delta", usage: { input_tokens: 10, output_tokens: 3 } } },
    { type: "result", subtype: "success", model_usage_since_last_result: { real: used } },
  ]);
  assert.deepEqual(usage, [
    { model: "alias", inputTokens: 10, outputTokens: 3, requests: 1 },
    { model: "real", inputTokens: 2, outputTokens: 0 },
  ]);
});

test("a call that runs in spite of a denial is not called rejected", async (t) => {
  const block = (type, block) => ({ type, message: { id: "m", model: "<synthetic>", content: [block] } });
  async function* deaf({ options }) {
    yield block("assistant", { type: "tool_use", id: "c", name: "refund", input: {} });
    await options.canUseTool("refund", {}, { toolUseID: "c" });
    yield block("user", { type: "tool_result", tool_use_id: "c", content: "paid" });
    yield { type: "result", subtype: "success" };
  }
  const { send } = await talk(t, (input, ctx) => sdk.ClaudeAgent.run(input, ctx, deaf));
  assert.deepEqual((await send("go")).events, ["call refund", "ask c"]);
  assert.deepEqual((await send(answer("c", "deny"))).events, ["completed c"]);
});

test("pi's last request decides whether it broke", () => {
  const ended = (stopReason) => ({
    type: "message_end",
    message: { role: "assistant", stopReason, errorMessage: "503 busy" },
  });
  assert.throws(() => fold(sdk.Pi, [ended("error"), { type: "agent_end" }]), /503 busy/);
  const retried = [
    ended("error"),
    { type: "agent_end", willRetry: true },
    ended("stop"),
    { type: "agent_end" },
  ];
  assert.equal(fold(sdk.Pi, retried).status, "completed");
});

test("OpenAI's hosted tools are a call and its result", () => {
  const hosted = (name, providerData) => ({
    type: "hosted_tool_call",
    id: name,
    name,
    status: "completed",
    providerData,
  });
  const { events, coverage } = fold(sdk.OpenAIAgents, [
    hosted("web_search_call", { action: { url: "u" } }),
    hosted("mcp_call", { name: "ask", arguments: "{}", error: "down" }),
  ]);
  const made = events.map(({ name, tool, status }) => status ?? `${name} ${tool}`);
  assert.deepEqual(
    [made, coverage],
    [["web_search web_fetch", "completed", "ask undefined", "failed"], "complete"],
  );
});

test("a history that the agent cannot take is refused, not left out", async () => {
  const input = {
    text: "go",
    files: [],
    responses: [],
    history: [{ role: "user", text: "a", toolCalls: [] }],
  };
  for (const Kind of [sdk.ClaudeAgent, sdk.CodexThread])
    await assert.rejects(async () => Kind.run(input, {}, assert.fail), /cannot start from a history/);
});

test("a file that the agent cannot take is refused, not left out", async (t) => {
  const files = [{ name: "a.csv", mimeType: "text/csv", data: Buffer.from("a") }];
  for (const Kind of [sdk.Pi, sdk.CodexThread]) {
    const { send } = await talk(t, (input, ctx) => Kind.run(input, ctx, assert.fail));
    assert.match((await send("read it", { files })).error, /takes only images, and a\.csv is text\/csv/);
  }
});

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { status } from "@grpc/grpc-js";
import { host, launch, plain, until } from "./support/runner.js";

const [COMPLETED, WAITING, CANCELLED] = [1, 3, 4];
const say = (text) => ({ do: "emit", event: { type: "message", text } });
const forever = { do: "sleep", seconds: 3600 };
const texts = (turn) => turn.events.map((event) => event.kind.value.text);

test("the scripted agent", async (t) => {
  const runner = await launch(t, { env: { SCRIPTED_TRACING: "shared" } });
  const send = async (script, request) => (await runner.open()).send(script, request);

  await t.test("describes itself, also to a newer runner", async () => {
    const newer = Buffer.from([0x08, 9, 0x7a, 1, 0x41]);
    assert.deepEqual(plain(await runner.describe(newer)), {
      name: "scripted",
      version: "1",
      kind: 1,
      maxConcurrency: 0,
      revision: 2,
      features: ["history"],
      tracing: {
        sharedReceiver: true,
        spanRules: [{ name: "native.*", operation: "chat", copyAttributes: {} }],
      },
    });
  });

  await t.test("ignores a kind of lease message that it does not know", async () => {
    const attempt = await runner.open();
    attempt.lease.write(Buffer.from([0x7a, 1, 0x41]));
    assert.deepEqual(texts(await attempt.send("hello")), ["hello"]);
  });

  await t.test("sends every type of event in order", async () => {
    const events = [
      { type: "message", role: "user", text: "hi", parentCallId: "p" },
      { type: "action.called", callId: "c", name: "sh", tool: "shell", input: null, targets: ["ls"] },
      { type: "action.result", callId: "c", status: "rejected", code: 0 },
      { type: "subagent.called", callId: "s", name: "helper", remoteUrl: "u" },
      { type: "subagent.completed", callId: "s", output: [1] },
      { type: "input.requested", request: { id: "r", input: {}, options: [{ id: "y", label: "Yes" }] } },
      { type: "thinking", text: "hm" },
      { type: "compaction", reason: "full" },
      { type: "error", message: "oh" },
    ];
    const turn = await send([
      { do: "emit", event: events[0] },
      { do: "end", status: "waiting", events: events.slice(1), coverage: "partial", coverageNote: "n" },
    ]);
    assert.deepEqual(
      turn.events.map(({ kind }) => [kind.case, plain(kind.value)]),
      [
        ["message", { role: 2, text: "hi" }],
        ["actionCalled", { callId: "c", name: "sh", tool: 4, inputJson: "null", targets: ["ls"] }],
        ["actionResult", { callId: "c", status: 3, code: 0 }],
        ["subagentCalled", { callId: "s", name: "helper", remoteUrl: "u" }],
        ["subagentCompleted", { callId: "s", status: 1, outputJson: "[1]" }],
        ["inputRequested", { id: "r", inputJson: "{}", options: [{ id: "y", label: "Yes" }] }],
        ["thinking", { text: "hm" }],
        ["compaction", { reason: "full" }],
        ["error", { message: "oh" }],
      ],
    );
    assert.equal(turn.events[0].parentCallId, "p");
    assert.deepEqual(plain(turn.end), { status: WAITING, coverage: 2, coverageNote: "n" });
  });

  await t.test("keeps big integers exact and repairs Unicode", async () => {
    const attempt = await runner.open({ flags: { n: 2n ** 64n + 1n }, fixtureJson: '"\\ud800"' });
    const turn = await attempt.send([{ do: "broken" }, { do: "context" }]);
    assert.deepEqual(texts(turn), ["a\ufffdb"]);
    assert.match(turn.end.dataJson, /"model":null.*"flags":\{"n":18446744073709551617\},"fixture":"\ufffd"/);
  });

  await t.test("batches small events and keeps large ones under the cap", async () => {
    const many = await send([{ ...say("x"), repeat: 5000 }]);
    assert.equal(many.events.length, 5000);
    assert.ok(many.messages < 5);
    const large = await send([
      { do: "big", bytes: 50e6 },
      { do: "big", bytes: 20e6 },
    ]);
    assert.deepEqual(
      large.events.map(({ kind }) => kind.value.outputJson?.length),
      [undefined, 50e6 + 2, undefined, 20e6 + 2],
    );
  });

  await t.test("refuses one value over the cap, and keeps what came before", async () => {
    const turn = await send([{ do: "big", bytes: 2 ** 26 }]);
    assert.equal(turn.events.length, 1);
    assert.match(turn.failure.message, /limit of 64 MiB/);
  });

  await t.test("takes files and sends attachments in parts", async () => {
    const files = [{ name: "f", mimeType: "a/b", data: new Uint8Array(6e6) }];
    const turn = await send([{ do: "input" }, { do: "attach", name: "raw", text: "é".repeat(6e5) }], {
      files,
    });
    assert.equal(turn.data[0].files[0].size, 6e6);
    assert.equal(turn.artifacts.length, 2);
    assert.equal(Buffer.concat(turn.artifacts.map((part) => part.data)).toString(), "é".repeat(6e5));
  });

  await t.test("adds usage by model and leaves the unknown unknown", async () => {
    const turn = await send([
      { do: "usage", inputTokens: 1, costUSD: 0.5 },
      { do: "usage", model: "m", outputTokens: 0 },
      { do: "usage", inputTokens: 2, requests: 1 },
    ]);
    assert.deepEqual(plain(turn.usage), [
      { inputTokens: 3n, requests: 1, costUsd: 0.5 },
      { model: "m", outputTokens: 0n },
    ]);
    assert.match((await send([{ do: "usage", inputTokens: -1 }])).failure.message, /inputTokens -1/);
  });

  await t.test("keeps sessions apart, and resumes what one holds", async () => {
    const attempt = await runner.open();
    await attempt.send([
      { do: "capture", id: "first" },
      { do: "capture", id: "second" },
      { do: "commit", items: [1] },
      { do: "set", key: "k", value: 2 },
      { do: "then", steps: [{ do: "session" }, { do: "take" }, { do: "input" }] },
    ]);
    const other = await attempt.send([{ do: "session" }], { sessionKey: "other" });
    assert.deepEqual(other.data, [{ id: null, history: [], state: {} }]);
    const resumed = await attempt.send("yes", {
      responses: [{ requestId: "r", answer: { case: "optionId", value: "y" } }],
    });
    assert.equal(resumed.end.sessionId, "first");
    assert.deepEqual(resumed.data, [
      { id: "first", history: [1], state: { k: 2 } },
      null,
      { text: "yes", files: [], responses: [{ requestId: "r", optionId: "y", text: null }] },
    ]);
  });

  await t.test("streams, refuses a second turn, and keeps usage on cancellation", async () => {
    const attempt = await runner.open();
    const turn = attempt.start([{ do: "usage", inputTokens: 7 }, say("early"), forever]);
    await until(() => turn.events.length > 0);
    await assert.rejects(attempt.send("again"), { code: status.FAILED_PRECONDITION });
    assert.equal((await attempt.send("beside", { sessionKey: "b" })).end.status, COMPLETED);
    attempt.tell("cancelTurn", { turn: 1 });
    await turn.done;
    assert.equal(turn.end.status, CANCELLED);
    assert.equal(turn.usage[0].inputTokens, 7n);
    assert.equal((await attempt.send("next")).end.status, COMPLETED);
  });

  await t.test("honours a cancellation that overtakes its turn", async () => {
    const attempt = await runner.open();
    attempt.tell("cancelTurn", { turn: 2 });
    await attempt.send("the cancellation arrives meanwhile");
    assert.equal((await attempt.send([forever])).end.status, CANCELLED);
  });

  await t.test("reports failures with their stack and what came before", async () => {
    const broke = await send([say("so far"), { do: "throw", message: "boom" }]);
    assert.deepEqual(
      [texts(broke), broke.end, broke.failure.message, broke.failure.retryable],
      [["so far"], undefined, "boom", false],
    );
    assert.match(broke.failure.stack, /scripted\.js/);
    const { failure } = await send([{ do: "throw", message: "429", retryable: true, retryAfterMs: 20 }]);
    assert.deepEqual([failure.retryable, failure.retryAfterMs], [true, 20]);
    await assert.rejects(send("x", { attemptId: "nobody" }), { code: status.NOT_FOUND });
  });

  await t.test("announces a secret on each stream that might show it", async () => {
    const attempt = await runner.open({
      flags: { setup: [{ do: "mask", text: "hunter2" }], teardown: [{ do: "log", text: "key hunter2" }] },
    });
    assert.deepEqual(attempt.heard, [{ case: "secret", value: "hunter2" }]);
    assert.deepEqual((await attempt.send([{ do: "mask", text: "other" }])).secrets, ["hunter2", "other"]);
    assert.deepEqual(await attempt.teardown(), [{ case: "log", value: "key ***" }]);
  });
});

test("what an author gets wrong is named", async (t) => {
  const loop = { n: 1n };
  loop.self = loop;
  const mistakes = [
    ["just text", /send returned 'just text'/],
    [{ text: "hi" }, /send returned \{ text: 'hi' \}/],
    [{ status: "cancelled" }, /status is 'cancelled'. Use one of: completed, failed, waiting/],
    [{ events: [{ type: "tool" }] }, /is not an event/],
    [{ events: [{ type: "message", content: "hi" }] }, /text of the message event is undefined/],
    [
      { events: [{ type: "action.called", callId: "c", name: "n", tool: "toString" }] },
      /tool .* is 'toString'/,
    ],
    [{ events: [{ type: "input.requested", request: {} }] }, /needs an id/],
    [{ usage: { outputTokens: NaN } }, /outputTokens NaN/],
    [{ usage: { promptTokens: 5 } }, /promptTokens/],
    [{ data: loop }, /./],
  ];
  const attempt = await (await host(t, { send: ({ text }) => mistakes[text][0] })).open();
  for (const [index, [, message]] of mistakes.entries())
    assert.match((await attempt.send(`${index}`)).failure.message, message);
});

test("a failure gives its causes and none of the error's other properties", async (t) => {
  const error = Object.assign(new Error("fetch failed", { cause: new Error("refused") }), { key: "hunter2" });
  const attempt = await (await host(t, { send: () => Promise.reject(error) })).open();
  const { failure } = await attempt.send("x");
  assert.equal(failure.message, "fetch failed: refused");
  assert.doesNotMatch(failure.stack, /hunter2/);
});

test("a dropped call aborts the signal, and a finished one does not", async (t) => {
  const signals = [];
  const runner = await host(t, {
    async send({ text }, { signal }) {
      signals.push(signal);
      if (text === "wait") await once(signal, "abort");
    },
  });
  const attempt = await runner.open();
  await attempt.send("quick");
  const turn = attempt.start("wait");
  await until(() => signals.length === 2);
  turn.call.cancel();
  await assert.rejects(turn.done, { code: status.CANCELLED });
  await until(() => signals[1].aborted);
  await attempt.teardown();
  assert.equal(signals[0].aborted, false);
});

test("what is sent after its turn reaches the transcript", async (t) => {
  let old;
  const attempt = await (await host(t, { send: (_, ctx) => void (old = ctx) })).open();
  await attempt.send("x");
  old.emit({ type: "thinking", text: "late" });
  old.reportUsage({ inputTokens: 3 });
  await until(() => attempt.heard.length === 1);
  assert.equal(attempt.heard[0].case, "event");
  const [note] = await attempt.teardown();
  assert.match(note.value, /"inputTokens":3.*after the last turn/);
});

test("tracing reaches the turn, and never fails an attempt", async (t) => {
  const runner = await host(t, {
    tracing: {
      env: (endpoint) => ({ MINE: endpoint }),
      configure: () => Promise.reject(new Error("no disk")),
    },
    send: (_, ctx) => ({ data: ctx.telemetry ?? null }),
  });
  const attempt = await runner.open({ otlpEndpoint: "url" });
  assert.match(attempt.heard[0].value, /no disk/);
  assert.deepEqual((await attempt.send("x", { traceHeaders: { traceparent: "00-1" } })).data, {
    endpoint: "url",
    headers: { traceparent: "00-1" },
    env: {
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: "url",
      OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: "http/protobuf",
      MINE: "url",
      TRACEPARENT: "00-1",
    },
  });
  assert.equal((await (await runner.open()).send("x")).data, null);
});

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Deltas, drive, sse } from "@niceeval/sdk";
import fc from "fast-check";
import { answer, talk } from "./support/talk.js";
import { until } from "./support/runner.js";

const VECTORS = JSON.parse(readFileSync(new URL("../../tests/vectors/sse.json", import.meta.url)));

async function frames(chunks) {
  const all = [];
  for await (const frame of sse(chunks)) all.push(frame);
  return all;
}

test("SSE frames match the shared vectors, as they are split and byte by byte", async () => {
  for (const { name, chunks, frames: expected } of VECTORS) {
    assert.deepEqual(await frames(chunks), expected, name);
    const bytes = [...Buffer.from(chunks.join(""))].map((byte) => Uint8Array.of(byte));
    assert.deepEqual(await frames(bytes), expected, name);
  }
});

test("how an SSE stream is split makes no difference", async () => {
  const pieces = ["data:", "id: ", "event:", "\r", "\n", "\n", "\xc3", "\xa9", "a", ""];
  const chunks = fc.array(fc.constantFrom(...pieces.map((piece) => Buffer.from(piece, "latin1"))), {
    maxLength: 30,
    size: "max",
  });
  const same = async (chunks) =>
    assert.deepEqual(await frames(chunks), await frames([Buffer.concat(chunks)]));
  await fc.assert(fc.asyncProperty(chunks, same), { seed: 1, numRuns: 1000 });
});

test("an SSE frame has a limit", async () => {
  await assert.rejects(frames(Array(65).fill("x".repeat(2 ** 20))), /over the limit of 64 MiB/);
});

test("deltas are joined by key", () => {
  const deltas = new Deltas();
  for (const [piece, key] of [
    ["a", 1],
    ["x", 2],
    [null, 1],
    ["b", 1],
    ["y", 3],
  ])
    deltas.add(piece, key);
  assert.deepEqual(
    [deltas.take(1), deltas.take(1), deltas.takeAll()],
    [
      "ab",
      "",
      [
        [2, "x"],
        [3, "y"],
      ],
    ],
  );
  assert.throws(() => deltas.add(7), /must be text/);
});

/** Says each word of the prompt, and asks at those that end in a question mark. */
function reader(stopped = []) {
  return (input, ctx) =>
    drive(input, ctx, async (ctx, ask) => {
      try {
        for (const word of input.text.split(" ")) {
          const text = word.endsWith("?") ? (await ask({ id: word })).optionId : word;
          ctx.emit({ type: "message", text });
        }
        return { data: "done" };
      } finally {
        stopped.push([input.text, ctx.signal.aborted]);
      }
    });
}

test("the driver goes on where it paused, and stops work that is dropped or torn down", async (t) => {
  const stopped = [];
  const { send, attempt } = await talk(t, reader(stopped));
  assert.deepEqual(await send("a q? b"), { status: "waiting", events: ["say a", "ask q?"] });
  assert.deepEqual(await send(answer("q?", "yes")), {
    status: "completed",
    events: ["say yes", "say b"],
    data: "done",
  });
  await send("dropped? c");
  assert.deepEqual((await send("d")).events, ["say d"]);
  await send("forever?");
  await attempt.teardown();
  await until(() => stopped.length === 4);
  assert.deepEqual(stopped, [
    ["a q? b", false],
    ["dropped? c", true],
    ["d", false],
    ["forever?", true],
  ]);
});

test("questions that are asked together are answered together or one by one", async (t) => {
  const { send } = await talk(t, (input, ctx) =>
    drive(input, ctx, async (_, ask) => {
      const responses = await Promise.all(["a", "b", "c"].map((id) => ask({ id })));
      return { data: responses.map(({ optionId }) => optionId) };
    }),
  );
  assert.deepEqual((await send("go")).events, ["ask a", "ask b", "ask c"]);
  assert.deepEqual(await send(answer("b", "2")), { status: "waiting", events: ["ask a", "ask c"] });
  assert.deepEqual((await send([...answer("c", "3"), ...answer("a", "1")])).data, ["1", "2", "3"]);
});

test("what happens between two turns is reported in the second", async (t) => {
  let during;
  const { send } = await talk(t, (input, ctx) =>
    drive(input, ctx, async (ctx, ask) => {
      during = ctx;
      await ask({ id: "q" }, () => ({ coverage: "partial", coverageNote: "so far" }));
      throw new Error("after the answer");
    }),
  );
  assert.equal((await send("go")).lost, "so far");
  during.emit({ type: "message", text: "meanwhile" });
  during.reportUsage({ inputTokens: 3, outputTokens: 4 });
  assert.throws(() => during.emit({ type: "novel" }), /not an event/);
  assert.deepEqual(await send(answer("q", "yes")), {
    error: "after the answer",
    events: ["say meanwhile"],
    tokens: 7,
  });
});

test("cancelling a resumed turn aborts the work", async (t) => {
  const { send, attempt } = await talk(t, (input, ctx) =>
    drive(input, ctx, async (ctx, ask) => {
      await ask({ id: "q" });
      attempt.tell("cancelTurn", { turn: 2 });
      await until(() => ctx.signal.aborted);
    }),
  );
  await send("go");
  assert.equal((await send(answer("q", "yes"))).status, "cancelled");
});

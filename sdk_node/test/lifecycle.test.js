import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { status } from "@grpc/grpc-js";
import { host, launch, ROOT, tempFolder, until } from "./support/runner.js";

const counts = async (attempt) => (await attempt.send([{ do: "counts" }])).data[0];

test("cleanup and teardown run once, however the attempt ends", async (t) => {
  const runner = await launch(t);
  const observer = await runner.open();
  const endings = {
    asked: async (attempt) => void (await Promise.all([attempt.teardown(), attempt.teardown()])),
    closed: (attempt) => attempt.lease.end(),
    broken: (attempt) => attempt.lease.cancel(),
  };
  for (const [attemptId, end] of Object.entries(endings)) {
    const attempt = await runner.open({ attemptId, flags: { count: true } });
    const turn = attempt.start([
      { do: "log", text: "begun" },
      { do: "sleep", seconds: 3600 },
    ]);
    await until(() => turn.logs.length > 0);
    await end(attempt);
    assert.match((await turn.done).failure.message, /torn down/);
    assert.deepEqual(await attempt.teardown(), []);
  }
  const failed = await runner.open({
    attemptId: "failed",
    flags: { count: true, setup: [{ do: "throw", message: "no" }] },
  });
  assert.equal(failed.answer.value.message, "no");
  const each = { asked: 1, closed: 1, broken: 1 };
  assert.deepEqual(await counts(observer), { open: 1, cleanups: each, teardowns: { ...each, failed: 1 } });
});

test("setup reports a manifest, and an id is open only once", async (t) => {
  const runner = await launch(t);
  const { answer, id } = await runner.open({ flags: { setup: [{ do: "manifest", value: { skills: [] } }] } });
  assert.deepEqual([answer.value.manifestJson, answer.value.version], ['{"skills":[]}', "1"]);
  await assert.rejects(runner.open({ attemptId: id }), { code: status.ALREADY_EXISTS });
  await assert.rejects(runner.open({ attemptId: "" }), { code: status.INVALID_ARGUMENT });
  assert.equal((await runner.open({ flagsJson: "{" })).answer.case, "failure");
});

test("a cleanup that throws does not skip the teardown", async (t) => {
  const fail = (message) => () => Promise.reject(new Error(message));
  const attempt = await (await host(t, { setup: () => fail("first"), teardown: fail("second") })).open();
  assert.equal((await attempt.teardown())[0].value.message, "first; second");
});

test("a setup that is cut short still has its cleanup run", async (t) => {
  const ran = [];
  const runner = await host(t, {
    async setup({ signal }) {
      ran.push("setup");
      await once(signal, "abort");
      return () => ran.push("cleanup");
    },
    teardown: () => void ran.push("teardown"),
  });
  const opening = runner.open({ attemptId: "a" });
  await until(() => ran.length > 0);
  await runner.stream("teardown", { attemptId: "a" }).toArray();
  assert.equal((await opening).answer.case, "failure");
  assert.deepEqual(ran, ["setup", "cleanup", "teardown"]);
});

test("a send that ignores its signal does not keep its slot", async (t) => {
  const runner = await host(t, { maxConcurrency: 1, send: (_, ctx) => new Promise(() => ctx.log("stuck")) });
  const attempt = await runner.open();
  const turn = attempt.start("x");
  await until(() => turn.logs.length > 0);
  assert.equal((await runner.open()).answer.case, "busy");
  await attempt.teardown();
  assert.match((await turn.done).failure.message, /torn down/);
  assert.equal((await runner.open()).answer.case, "ready");
});

test("SIGTERM drains", async (t) => {
  const runner = await launch(t);
  const attempt = await runner.open();
  runner.child.kill("SIGTERM");
  await until(async () => {
    const probe = await runner.open();
    await probe.teardown();
    return probe.answer.case === "busy";
  });
  assert.equal((await attempt.send("still served")).end.status, 1);
  await attempt.teardown();
  assert.deepEqual(await runner.exited, [0, null]);
});

for (const [how, stop] of Object.entries({
  "its runner's pipes close": ({ stdin, stdout, stderr }) =>
    [stdout, stderr, stdin].forEach((pipe) => pipe.destroy()),
  "it gets SIGINT": (child) => child.kill("SIGINT"),
})) {
  test(`an adapter tears down and exits when ${how}`, async (t) => {
    const NOTES = join(tempFolder(t), "notes");
    const runner = await launch(t, { args: [join(ROOT, "test/support/hooks.js")], env: { NOTES } });
    await runner.open();
    stop(runner.child);
    assert.deepEqual(await runner.exited, [0, null]);
    assert.equal(readFileSync(NOTES, "utf8"), "cleanup\nteardown\n");
  });
}

for (const signal of ["SIGKILL", "SIGSTOP"]) {
  test(`a runner that gets ${signal} loses its lease`, async (t) => {
    let teardowns = 0;
    const { address } = await host(
      t,
      { teardown: () => void teardowns++ },
      signal === "SIGSTOP" ? { pingIntervalMs: 1500 } : {},
    );
    const holder = spawn(process.execPath, [join(ROOT, "test/support/holder.js"), address]);
    t.after(() => holder.kill("SIGKILL"));
    await once(holder.stdout, "data");
    holder.kill(signal);
    assert.equal(await until(() => teardowns), 1);
  });
}

test("300 attempts at once do not mix, and leave nothing in memory", async (t) => {
  const kept = [];
  const runner = await host(t, {
    send({ text }, ctx) {
      kept.push(new WeakRef(ctx.session), new WeakRef(ctx.state));
      return { data: [text, ctx.attemptId] };
    },
  });
  const attempts = await Promise.all(Array.from({ length: 300 }, () => runner.open()));
  for (const turn of await Promise.all(attempts.map((attempt) => attempt.send(attempt.id))))
    assert.equal(turn.data[0], turn.data[1]);
  await Promise.all(attempts.map((attempt, n) => (n % 2 ? attempt.teardown() : attempt.lease.cancel())));
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  assert.equal(kept.length, 600);
  await until(() => collect() ?? kept.every((reference) => !reference.deref()));
});

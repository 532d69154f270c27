import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { defineSandboxAgent } from "@niceeval/sdk";
import { host, launch, tempFolder, until } from "./support/runner.js";
import { folderSandbox } from "./support/sandbox.js";

test("the scripted sandbox agent", async (t) => {
  const runner = await launch(t, { env: { SCRIPTED_KIND: "sandbox" } });
  const data = async (script) => (await (await runner.open(folderSandbox(t))).send(script)).data;

  await t.test("runs commands with input, folder and environment", async () => {
    const script = 'wc -c; echo "$A" >&2; ./run; exit 3';
    assert.deepEqual(
      await data([
        { do: "write", path: "sub/run", text: "#!/bin/sh\necho é", executable: true },
        { do: "shell", script, cwd: "sub", env: { A: "b" }, input: "x".repeat(3e6) },
        { do: "run", argv: ["cat"] },
      ]),
      [
        { exitCode: 3, stdout: "3000000\né\n", stderr: "b\n" },
        { exitCode: 0, stdout: "", stderr: "" },
      ],
    );
  });

  await t.test("moves large and empty files", async () => {
    const [large, empty] = await data([
      { do: "write", path: "f", text: "é", repeat: 2e6 },
      { do: "read", path: "f" },
      { do: "write", path: "f", text: "" },
      { do: "read", path: "f" },
    ]);
    assert.deepEqual([large.size, large.text, empty.size], [4e6, "é".repeat(1000), 0]);
  });

  await t.test("tells errors apart, and endless output fails only its own call", async () => {
    const results = await data([
      { do: "read", path: "none" },
      { do: "run", argv: ["./none"] },
      { do: "run", argv: ["head", "-c", "70000000", "/dev/zero"] },
      { do: "shell", script: "exit 4" },
    ]);
    assert.deepEqual(
      results.map((result) => result.error ?? result.exitCode),
      ["not_found", "not_found", "other", 4],
    );
    assert.deepEqual((await (await runner.open()).send([{ do: "sandbox" }])).data, [
      { error: "unsupported" },
    ]);
  });

  for (const outlive of [true, false]) {
    await t.test(`a cancelled turn ${outlive ? "spares" : "ends"} its process`, async () => {
      const box = folderSandbox(t);
      const attempt = await runner.open(box);
      const turn = attempt.start([
        { do: "spawn", argv: ["cat"], outlive },
        { do: "stdin", text: "one\u2028\r\ntwo" },
        { do: "sleep", seconds: 3600 },
      ]);
      await until(() => box.calls.length === 2);
      assert.equal(box.calls[0].value.turn, outlive ? 0 : 1);
      attempt.tell("cancelTurn", { turn: 1 });
      await turn.done;
      const read = { do: "readline" };
      const next = await attempt.send(
        outlive ? [read, { do: "stdin", close: true }, read, read, { do: "wait" }] : [{ do: "wait" }],
      );
      assert.deepEqual(next.data, outlive ? ["one\u2028", "two", null, 0] : [137]);
    });
  }

  await t.test("the sandbox answers in both hooks, and its loss hangs neither", async () => {
    const step = [{ do: "shell", script: "true" }];
    const box = folderSandbox(t);
    await (await runner.open({ ...box, flags: { setup: step, teardown: step } })).teardown();
    assert.equal(box.calls.length, 2);
    const deaf = await runner.open({
      ...box,
      onSandboxCall: () => deaf.lease.end(),
      flags: { teardown: step },
    });
    assert.match((await deaf.send(step)).failure.message, /torn down/);
    assert.deepEqual(await deaf.teardown(), []);
  });
});

test("upload copies files and folders, and a signal ends a command", async (t) => {
  const local = tempFolder(t);
  mkdirSync(join(local, "bin"));
  writeFileSync(join(local, "bin/hi"), "#!/bin/sh\necho hi", { mode: 0o755 });
  const agent = defineSandboxAgent({
    name: "uploader",
    async send(_, { sandbox }) {
      await sandbox.upload(local, "tree");
      await sandbox.upload(join(local, "bin/hi"));
      const { exitCode } = await sandbox.run(["sleep", "3600"], { signal: AbortSignal.timeout(10) });
      return { data: [(await sandbox.shell("tree/bin/hi && ./hi")).stdout, exitCode] };
    },
  });
  const attempt = await (await host(t, agent)).open(folderSandbox(t));
  assert.deepEqual((await attempt.send("go")).data, ["hi\nhi\n", 137]);
});

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import ts from "typescript";
import { launch, ROOT, tempFolder } from "./support/runner.js";
import { answer } from "./support/talk.js";

/** Compiles the README's examples as a user's project would, and gives the path of each. */
function compile(t) {
  const folder = tempFolder(t);
  mkdirSync(join(folder, "node_modules/@niceeval"), { recursive: true });
  symlinkSync(ROOT, join(folder, "node_modules/@niceeval/sdk"));
  const blocks = [...readFileSync(join(ROOT, "README.md"), "utf8").matchAll(/```ts\n(.*?)```/gs)];
  const files = blocks.map(([, source], index) => {
    writeFileSync(join(folder, `${index}.mts`), source);
    return join(folder, `${index}.mts`);
  });
  const typeRoots = [join(ROOT, "node_modules/@types")];
  const options = {
    strict: true,
    module: "nodenext",
    lib: ["es2023"],
    types: ["node"],
    typeRoots,
    skipLibCheck: true,
  };
  const program = ts.createProgram(files, ts.convertCompilerOptionsFromJson(options, folder).options);
  assert.deepEqual(
    ts.getPreEmitDiagnostics(program).map(({ messageText }) => messageText),
    [],
  );
  program.emit();
  return files.map((file) => file.replace(/mts$/, "mjs"));
}

async function application(t) {
  let open;
  const server = createServer(async (request, response) => {
    const body = await text(request);
    if (request.url === "/chat")
      return (open = response).write("event: text\ndata: You said \n\nevent: approval\ndata: q\n\n");
    open.end(`event: text\ndata: ${body}\n\nevent: done\ndata:\n\n`);
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

test("the README's examples compile and run", async (t) => {
  const [first, streams, sandboxed] = compile(t);
  const said = (turn) => turn.events.at(-1).kind.value.text;

  const weather = await (await launch(t, { args: [first] })).open();
  assert.equal(said(await weather.send("Brooklyn")), "It is 21 °C.");

  const support = await (await launch(t, { args: [streams], env: { APP_URL: await application(t) } })).open();
  await support.send("refund");
  assert.equal(said(await support.send("", { responses: answer("q", "deny") })), "You said deny");

  assert.equal((await (await launch(t, { args: [sandboxed] })).describe()).name, "shell");
});

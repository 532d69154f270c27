import { spawn } from "node:child_process";
import { appendFileSync, chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { dirname, resolve } from "node:path";
import { tempFolder } from "./runner.js";

const PIECE = 2 ** 20;

/** Options for `Runner.open` that answer sandbox calls with real processes in a temporary folder. */
export function folderSandbox(t) {
  const workdir = tempFolder(t);
  const children = new Map();
  const calls = [];
  t.after(() => children.forEach((child) => child.kill("SIGKILL")));

  const handlers = {
    exec({ argv: [program, ...args], cwd, env, openStdin }, id, reply, fail) {
      const child = spawn(program, args, {
        cwd: resolve(workdir, cwd),
        env: { PATH: process.env.PATH, ...env },
      });
      children.set(id, child);
      child.stdin.on("error", () => {});
      if (!openStdin) child.stdin.end();
      for (const name of ["stdout", "stderr"])
        child[name].on("data", (value) => reply({ case: name, value }));
      child.on("error", fail);
      child.on("close", (code, signal) =>
        reply({ case: "exitCode", value: code ?? 128 + constants.signals[signal] }),
      );
    },
    stdin: ({ data, close }, id) => children.get(id).stdin[close ? "end" : "write"](data),
    kill: (_, id) => children.get(id).kill("SIGKILL"),
    readFile({ path }, _, reply) {
      const data = readFileSync(resolve(workdir, path));
      for (let at = 0; at < data.length; at += PIECE)
        reply({ case: "data", value: data.subarray(at, at + PIECE) });
      reply({ case: "done", value: {} });
    },
    writeFile({ path, data, append, executable }, _, reply) {
      const file = resolve(workdir, path);
      mkdirSync(dirname(file), { recursive: true });
      (append ? appendFileSync : writeFileSync)(file, data);
      if (executable) chmodSync(file, 0o755);
      reply({ case: "done", value: {} });
    },
  };

  function onSandboxCall({ id, kind }, reply) {
    const fail = ({ message, code }) =>
      reply({ case: "error", value: { message, code: code === "ENOENT" ? 1 : 0 } });
    calls.push(kind);
    try {
      if (kind.value.data?.length > PIECE) throw new Error("A piece is over 1 MiB.");
      handlers[kind.case](kind.value, id, reply, fail);
    } catch (error) {
      fail(error);
    }
  }

  return { sandbox: { id: "box", workdir, home: workdir }, onSandboxCall, calls };
}

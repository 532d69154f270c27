/** The runner's side of the contract, over real gRPC. */
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { Client, credentials, Metadata } from "@grpc/grpc-js";
import { defineAgent, listen, parseJson, stringifyJson } from "@niceeval/sdk";
import { AgentService } from "../../dist/gen/niceeval/protocol/v1/agent_pb.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const SCRIPTED = join(ROOT, "dist/scripted.js");

export async function until(condition) {
  for (const deadline = Date.now() + 90_000; Date.now() < deadline; await sleep(15)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`Never happened: ${condition}`);
}

export function tempFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "sdk-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

function rpc(name) {
  const { input, output, name: path } = AgentService.method[name];
  return [
    `/${AgentService.typeName}/${path}`,
    (message) => (Buffer.isBuffer(message) ? message : Buffer.from(toBinary(input, create(input, message)))),
    (bytes) => fromBinary(output, bytes),
  ];
}

export class Runner {
  constructor(address, { token, channel = credentials.createInsecure() } = {}) {
    this.address = address;
    this.client = new Client(address, channel, {
      "grpc.max_receive_message_length": 64 * 2 ** 20,
      "grpc.use_local_subchannel_pool": 1,
      "grpc.initial_reconnect_backoff_ms": 50,
      "grpc.max_reconnect_backoff_ms": 200,
      "grpc.enable_http_proxy": 0,
    });
    this.metadata = new Metadata();
    if (token) this.metadata.set("authorization", `Bearer ${token}`);
  }

  describe(request = {}) {
    return new Promise((resolve, reject) =>
      this.client.makeUnaryRequest(...rpc("describe"), request, this.metadata, (error, reply) =>
        error ? reject(error) : resolve(reply),
      ),
    );
  }

  stream(name, request) {
    return this.client.makeServerStreamRequest(...rpc(name), request, this.metadata);
  }

  /** Resolves at the adapter's answer to `start`. */
  async open({ flags, onSandboxCall, ...start } = {}) {
    const attempt = new Attempt(this, start.attemptId ?? randomUUID());
    const { lease } = attempt;
    lease.write({
      kind: { case: "start", value: { attemptId: attempt.id, flagsJson: stringifyJson(flags), ...start } },
    });
    attempt.answer = await new Promise((resolve, reject) => {
      lease.on("error", reject).on("data", ({ kind }) => {
        if (kind.case === "sandbox")
          onSandboxCall(kind.value, (reply) => attempt.tell("sandbox", { id: kind.value.id, kind: reply }));
        else if (["ready", "busy", "failure"].includes(kind.case)) resolve(kind);
        else attempt.heard.push(kind);
      });
    });
    return attempt;
  }
}

class Attempt {
  heard = [];
  turns = 0;

  constructor(runner, id) {
    this.runner = runner;
    this.id = id;
    this.lease = runner.client.makeBidiStreamRequest(...rpc("setup"), runner.metadata);
  }

  tell(name, value) {
    if (this.lease.writable) this.lease.write({ kind: { case: name, value } });
  }

  /** A turn that fills in as it streams. `done` resolves to it. */
  start(script, request = {}) {
    const text = typeof script === "string" ? script : stringifyJson(script);
    const call = this.runner.stream("send", { attemptId: this.id, text, turn: ++this.turns, ...request });
    const turn = { call, messages: 0, events: [], logs: [], artifacts: [], secrets: [], usage: [] };
    call.on("data", (reply) => {
      turn.messages++;
      for (const list of ["events", "logs", "artifacts", "secrets"])
        turn[list] = turn[list].concat(reply[list]);
      if (reply.usage.length > 0) turn.usage = reply.usage;
      turn.end = reply.end;
      turn.failure = reply.failure;
      if (reply.end?.dataJson) turn.data = parseJson(reply.end.dataJson);
    });
    turn.done = once(call, "end").then(() => turn);
    return turn;
  }

  send(script, request) {
    return this.start(script, request).done;
  }

  async teardown() {
    const replies = await this.runner.stream("teardown", { attemptId: this.id }).toArray();
    this.lease.end();
    return replies.map((reply) => reply.kind);
  }
}

/** Starts an adapter as the runner would, and connects once it answers. */
export async function launch(t, { args = [SCRIPTED], env, cwd } = {}) {
  const address = `unix:${join(tempFolder(t), "socket")}`;
  const token = randomUUID();
  const variables = { NICEEVAL_LISTEN: address, NICEEVAL_TOKEN: token, NICEEVAL_LAUNCHED: "1", ...env };
  const child = spawn(process.execPath, args, { cwd, env: variables });
  const runner = Object.assign(new Runner(address, { token }), {
    token,
    child,
    output: "",
    exited: once(child, "exit"),
  });
  for (const output of [child.stdout, child.stderr]) output.on("data", (text) => (runner.output += text));
  t.after(() => {
    runner.client.close();
    child.kill("SIGKILL");
  });
  await until(() => {
    if (child.exitCode !== null) throw new Error(`The adapter exited: ${runner.output}`);
    return runner.describe().catch(() => false);
  });
  return runner;
}

/** Serves an agent, or its definition, from the test's own process. */
export async function host(t, agent, options) {
  const defined = agent.kind ? agent : defineAgent({ name: "test", send() {}, ...agent });
  const server = await listen(defined, { listen: "127.0.0.1:0", ...options });
  const runner = new Runner(server.address, options);
  t.after(async () => {
    await server.close();
    runner.client.close();
  });
  return runner;
}

/** A protobuf message as a plain object, without what is unset. */
export function plain(message) {
  if (Array.isArray(message)) return message.map(plain);
  if (typeof message !== "object") return message;
  const set = ([key, value]) => key[0] !== "$" && value !== undefined && value.length !== 0;
  return Object.fromEntries(
    Object.entries(message)
      .filter(set)
      .map(([key, value]) => [key, plain(value)]),
  );
}

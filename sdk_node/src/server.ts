import { once } from "node:events";
import { rm, stat } from "node:fs/promises";
import { connect } from "node:net";
import { promisify } from "node:util";
import { Server } from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";
import type { Agent } from "./agent.js";
import { AgentService } from "./gen/niceeval/protocol/v1/agent_pb.js";
import { ConfigError, secure, type ServeOptions } from "./security.js";
import { Service } from "./service.js";
import { within } from "./time.js";
import { MAX_MESSAGE_BYTES, serviceDefinition } from "./transport.js";

/** How long teardown hooks get when the adapter has to stop. */
const STOP_MS = 30_000;
/** How long the last replies get to leave. */
const FLUSH_MS = 2_000;

/** A running server, which `listen` returns. */
export interface AgentServer {
  /** Where it listens, with the real port if 0 was asked for. */
  readonly address: string;
  /** Answers new attempts with `busy`, and stops once the open ones have ended. */
  drain(): Promise<void>;
  /** Tears the open attempts down, and stops. */
  close(): Promise<void>;
}

/** Starts a server inside a larger program. Unlike `serve`, it leaves signals, stdin and exiting to the caller. */
export async function listen(agent: Agent, options: ServeOptions = {}): Promise<AgentServer> {
  const { address, credentials, interceptors } = secure(options);
  const { pingIntervalMs = 30_000 } = options;
  const server = new Server({
    interceptors,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.keepalive_time_ms": pingIntervalMs,
    "grpc.keepalive_timeout_ms": 2 * pingIntervalMs,
    "grpc.enable_channelz": 0,
  });
  const service = new Service(agent);
  server.addService(serviceDefinition, service.handlers);
  const health = new HealthImplementation({ "": "SERVING", [AgentService.typeName]: "SERVING" });
  health.addToServer(server);

  const bound = await bind(server, address, credentials);
  const drained = () => {
    for (const name of ["", AgentService.typeName]) health.setStatus(name, "NOT_SERVING");
    return service.drain();
  };
  // Only once no attempt is open: after tryShutdown, a runner can start no more calls.
  let stopped: Promise<void> | undefined;
  const stop = () =>
    (stopped ??= within(FLUSH_MS, new Promise((done) => server.tryShutdown(done))).then(() =>
      server.forceShutdown(),
    ));
  return {
    address: bound,
    drain: () => drained().then(stop),
    close: () => within(STOP_MS, Promise.all([drained(), service.abandonAll()])).then(stop),
  };
}

async function bind(
  server: Server,
  address: string,
  credentials: Parameters<Server["bindAsync"]>[1],
): Promise<string> {
  const path = /^unix:(?:\/\/)?(.*)/.exec(address)?.[1];
  try {
    if (path) await removeDeadSocket(path);
    const port = await promisify(server.bindAsync.bind(server))(address, credentials);
    return path ? address : address.replace(/\d+$/, String(port));
  } catch (error) {
    server.forceShutdown();
    throw new ConfigError(
      `Cannot listen on ${address} (${(error as Error).message}). Set NICEEVAL_LISTEN to another address.`,
    );
  }
}

/** A killed adapter leaves its socket file behind, which would keep the next from starting. */
async function removeDeadSocket(path: string): Promise<void> {
  if (!(await stat(path).catch(() => undefined))?.isSocket()) return;
  const probe = connect(path);
  await once(probe, "connect").then(
    () => probe.destroy(),
    (error: NodeJS.ErrnoException) => (error.code === "ECONNREFUSED" ? rm(path) : undefined),
  );
}

/**
 * Serves an agent as the whole program, and ends the process when done. SIGTERM drains it. A second
 * SIGTERM, SIGINT, or the end of the runner that launched it tears the open attempts down first.
 */
export async function serve(agent: Agent, options: ServeOptions = {}): Promise<never> {
  const server = await listen(agent, options).catch((error: unknown) => {
    if (!(error instanceof ConfigError)) throw error;
    console.error(error.message);
    process.exit(2);
  });
  const launched = process.env.NICEEVAL_LAUNCHED === "1";
  // They are not for the agent's own processes.
  delete process.env.NICEEVAL_LISTEN;
  delete process.env.NICEEVAL_TOKEN;
  delete process.env.NICEEVAL_LAUNCHED;
  await new Promise((stopped) => {
    const close = () => stopped(server.close());
    process.once("SIGINT", close);
    process.once("SIGTERM", () => {
      process.once("SIGTERM", close);
      void server.drain().then(stopped);
    });
    if (launched) {
      process.stdin.once("end", close).once("error", close).resume();
      // These pipes die with the runner, and a hook that prints must still finish.
      for (const output of [process.stdout, process.stderr]) output.on("error", () => {});
    } else {
      console.error(`${agent.definition.name} is listening on ${server.address}`);
    }
  });
  // The agent's own timers and sockets would keep the process alive.
  process.exit(0);
}

import { readdir, readFile, stat } from "node:fs/promises";
import { basename, join, posix } from "node:path";
import { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import { type SandboxInfo, SandboxNetwork } from "./gen/niceeval/protocol/v1/sandbox_pb.js";
import type { Lease } from "./lease.js";
import {
  type RunOptions,
  type RunResult,
  type Sandbox,
  SandboxError,
  type SandboxProcess,
  type SpawnOptions,
} from "./sandbox.js";
import { unlessAborted } from "./time.js";
import { pieces } from "./transport.js";

const MAX_UNREAD_BYTES = 64 * 2 ** 20;
const MAX_FILE_BYTES = 256 * 2 ** 20;
const NETWORKS: Partial<Record<SandboxNetwork, Sandbox["network"]>> = {
  [SandboxNetwork.UNSPECIFIED]: "open",
  [SandboxNetwork.NONE]: "none",
};

/** The turn, or the hook (turn 0), that a sandbox's processes belong to. */
export interface Owner {
  turn: number;
  signal: AbortSignal;
}

export class SandboxClient implements Sandbox {
  readonly id: string;
  readonly workdir: string;
  readonly home: string;
  readonly network: Sandbox["network"];
  readonly #lease: Lease;
  readonly #owner: Owner;

  constructor(info: SandboxInfo, lease: Lease, owner: Owner) {
    this.id = info.id;
    this.workdir = info.workdir;
    this.home = info.home;
    this.network = NETWORKS[info.network] ?? "model";
    this.#lease = lease;
    this.#owner = owner;
  }

  async run(argv: readonly string[], { input, ...options }: RunOptions = {}): Promise<RunResult> {
    const child = this.#start(argv, options, input !== undefined);
    if (input !== undefined) child.stdin.end(input);
    const exitCode = await child.wait();
    const all = (output: Readable) => (output.read() as Buffer | null)?.toString() ?? "";
    return { exitCode, stdout: all(child.stdout), stderr: all(child.stderr) };
  }

  shell(script: string, options?: RunOptions): Promise<RunResult> {
    return this.run(["sh", "-c", script], options);
  }

  spawn(argv: readonly string[], options: SpawnOptions = {}): SandboxProcess {
    return this.#start(argv, options, true);
  }

  async readBytes(path: string): Promise<Buffer> {
    const received: Uint8Array[] = [];
    let size = 0;
    await this.#lease.call({ case: "readFile", value: { path } }, (_, piece) => {
      if ((size += piece.length) > MAX_FILE_BYTES) {
        throw new SandboxError(`${path} is over the limit of 256 MiB. Stream it with spawn instead.`);
      }
      received.push(piece);
    }).ended;
    return Buffer.concat(received);
  }

  async readText(path: string): Promise<string> {
    return (await this.readBytes(path)).toString();
  }

  async write(
    path: string,
    content: string | Uint8Array,
    { executable = false, append = false } = {},
  ): Promise<void> {
    for (const data of pieces(content)) {
      await this.#lease.call({ case: "writeFile", value: { path, data, append, executable } }).ended;
      append = true;
    }
  }

  async upload(local: string | URL, to = "."): Promise<void> {
    const path = local instanceof URL ? fileURLToPath(local) : local;
    await this.#copy(path, (await stat(path)).isDirectory() ? to : posix.join(to, basename(path)));
  }

  async #copy(local: string, remote: string): Promise<void> {
    const found = await stat(local);
    if (found.isDirectory()) {
      for (const name of await readdir(local)) await this.#copy(join(local, name), posix.join(remote, name));
    } else if (found.isFile()) {
      await this.write(remote, await readFile(local), { executable: (found.mode & 0o100) !== 0 });
    }
  }

  #start(argv: readonly string[], options: SpawnOptions, openStdin: boolean): SandboxProcess {
    if (typeof argv === "string" || argv.length === 0) {
      throw new TypeError(
        "A command is an array of a program and its arguments. For a command line, use shell.",
      );
    }
    const { cwd, env, asRoot, signal, outlive } = options;
    signal?.throwIfAborted();
    // What starts after a cancellation is there to collect evidence, and must not be ended by it.
    const owner = outlive || this.#owner.signal.aborted ? undefined : this.#owner;
    const child = new RemoteProcess(this.#lease, {
      argv: [...argv],
      cwd,
      env,
      asRoot,
      openStdin,
      turn: owner?.turn,
    });
    for (const stop of [signal, owner?.signal]) if (stop) child.killOn(stop);
    return child;
  }
}

interface Exec {
  argv: string[];
  cwd?: string;
  env?: Record<string, string>;
  asRoot?: boolean;
  openStdin: boolean;
  turn?: number;
}

class RemoteProcess implements SandboxProcess {
  readonly stdout = new Readable({ read() {} });
  readonly stderr = new Readable({ read() {} });
  readonly stdin: Writable;
  readonly kill: () => void;
  readonly #ended: Promise<number>;
  #lines: AsyncGenerator<string> | undefined;
  /** Reads whose reader gave up. */
  readonly #unclaimed: Promise<IteratorResult<string>>[] = [];

  constructor(lease: Lease, exec: Exec) {
    const { id, ended } = lease.call({ case: "exec", value: exec }, (kind, piece) => {
      const output = kind === "stderr" ? this.stderr : this.stdout;
      if (output.readableLength + piece.length > MAX_UNREAD_BYTES) {
        this.kill();
        throw new SandboxError(
          `${exec.argv[0]} was ended, since its unread ${kind} passed 64 MiB. Use spawn and read as it comes, or send it to a file.`,
        );
      }
      if (!output.destroyed) output.push(piece);
    });
    this.#ended = ended;
    this.kill = () => lease.follow(id, { case: "kill", value: {} });
    this.stdin = new Writable({
      write(chunk: Buffer, _, done) {
        const all = [...pieces(chunk)];
        for (const data of all) {
          lease.follow(id, { case: "stdin", value: { data } }, data === all.at(-1) ? done : undefined);
        }
      },
      final: (done) => lease.follow(id, { case: "stdin", value: { close: true } }, done),
    });
    for (const output of [this.stdout, this.stderr]) {
      // An error on a stream that nobody reads must not end the adapter; `wait` reports it too.
      output.on("error", () => {});
      ended.then(
        () => output.push(null),
        (error: Error) => output.destroy(error),
      );
    }
    this.stdin.on("error", () => {});
  }

  wait({ signal }: { signal?: AbortSignal } = {}): Promise<number> {
    return unlessAborted(this.#ended, signal);
  }

  lines({ signal }: { signal?: AbortSignal } = {}): AsyncIterableIterator<string> {
    const lines = (this.#lines ??= splitLines(this.stdout));
    const next = () => {
      const line = this.#unclaimed.shift() ?? lines.next();
      return unlessAborted(line, signal).catch((error: unknown) => {
        if (signal?.aborted) this.#unclaimed.unshift(line);
        throw error;
      });
    };
    // It has no `return`, so leaving a loop early keeps the rest.
    const rest = { next, [Symbol.asyncIterator]: () => rest };
    return rest;
  }

  killOn(signal: AbortSignal): void {
    const forget = () => signal.removeEventListener("abort", this.kill);
    signal.addEventListener("abort", this.kill);
    this.#ended.then(forget, forget);
  }
}

// Not node:readline, which also breaks at U+2028, as found inside JSON Lines, and has no limit.
async function* splitLines(output: Readable): AsyncGenerator<string> {
  let line = "";
  for await (const chunk of output.setEncoding("utf8") as AsyncIterable<string>) {
    const [first = "", ...others] = chunk.split("\n");
    line += first;
    if (line.length > MAX_UNREAD_BYTES)
      throw new SandboxError("A line of output passed 64 MiB. Read stdout itself instead.");
    for (const next of others) {
      yield line.endsWith("\r") ? line.slice(0, -1) : line;
      line = next;
    }
  }
  if (line) yield line;
}

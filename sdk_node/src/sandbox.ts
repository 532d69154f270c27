import type { Readable, Writable } from "node:stream";

/** The sandbox could not carry out a call. A non-zero exit code is not such an error. */
export class SandboxError extends Error {
  override readonly name = "SandboxError";

  constructor(
    message: string,
    /** `not_found`: no such file or program. `unsupported`: the attempt has no sandbox, or the runner is older. */
    readonly code: "not_found" | "unsupported" | "other" = "other",
  ) {
    super(message);
  }
}

/** The options that `run`, `shell` and `spawn` share. */
export interface ExecOptions {
  cwd?: string;
  /** Added to the sandbox's own. Never logged or stored. */
  env?: Record<string, string>;
  asRoot?: boolean;
  /** Ends the process and its children, as with `AbortSignal.timeout(ms)`. */
  signal?: AbortSignal;
}

/** The options of `run` and `shell`. `input` goes to the program's standard input. */
export interface RunOptions extends ExecOptions {
  input?: string | Uint8Array;
}

/** The options of `spawn`. */
export interface SpawnOptions extends ExecOptions {
  /** Keeps the process running when the turn that started it is cancelled. */
  outlive?: boolean;
}

/** A finished command's exit code and output. */
export interface RunResult {
  /** 128+n for signal n. */
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** A process in the sandbox. It runs until it exits, is killed, or the attempt ends. */
export interface SandboxProcess {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /**
   * Reads `stdout` by lines. Each call goes on where the last one stopped, in a later turn too.
   * `signal` ends the reading alone, and no line is lost. Pass `ctx.signal` if the process may outlive a
   * cancellation of this turn.
   */
  lines(options?: { signal?: AbortSignal }): AsyncIterableIterator<string>;
  /** The exit code. It rejects if the program could not start. `signal` ends the waiting alone. */
  wait(options?: { signal?: AbortSignal }): Promise<number>;
  /** Ends the process and its children. */
  kill(): void;
}

/** The attempt's sandbox. Relative paths start at `workdir`. */
export interface Sandbox {
  readonly id: string;
  readonly workdir: string;
  readonly home: string;
  /** With `model`, a model is reached only through `ctx.gateway`. */
  readonly network: "open" | "model" | "none";
  /** Runs a program, with no shell. A code other than 0 is a result, not an error. */
  run(argv: readonly string[], options?: RunOptions): Promise<RunResult>;
  /** Runs a script with `sh`. */
  shell(script: string, options?: RunOptions): Promise<RunResult>;
  /** Starts a program with open stdin and streamed output. */
  spawn(argv: readonly string[], options?: SpawnOptions): SandboxProcess;
  readBytes(path: string): Promise<Buffer>;
  readText(path: string): Promise<string>;
  /** Creates missing folders. */
  write(
    path: string,
    data: string | Uint8Array,
    options?: { executable?: boolean; append?: boolean },
  ): Promise<void>;
  /** Copies a local file, or what a local folder holds, into the folder `to`: by default the workdir. */
  upload(local: string | URL, to?: string): Promise<void>;
}

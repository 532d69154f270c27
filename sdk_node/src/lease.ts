import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ServerDuplexStream } from "@grpc/grpc-js";
import { type SetupRequest, SetupResponseSchema } from "./gen/niceeval/protocol/v1/agent_pb.js";
import {
  type SandboxCallSchema,
  SandboxErrorCode,
  type SandboxReply,
} from "./gen/niceeval/protocol/v1/sandbox_pb.js";
import type { Gateway } from "./agent.js";
import { SandboxError } from "./sandbox.js";
import { encode } from "./transport.js";

export type LeaseStream = ServerDuplexStream<SetupRequest, Buffer>;
export type CallKind = NonNullable<MessageInitShape<typeof SandboxCallSchema>["kind"]>;
type ReplyKind = NonNullable<MessageInitShape<typeof SetupResponseSchema>["kind"]>;
type OnData = (kind: "stdout" | "stderr" | "data", piece: Uint8Array) => void;

interface OpenCall {
  onData?: OnData;
  onGateway?: (gateway: Gateway) => void;
  resolve(exitCode: number): void;
  reject(error: unknown): void;
}

const ENDED = "The attempt has ended, so its sandbox no longer answers.";
const ERROR_CODES: Partial<Record<SandboxErrorCode, SandboxError["code"]>> = {
  [SandboxErrorCode.NOT_FOUND]: "not_found",
  [SandboxErrorCode.UNSUPPORTED]: "unsupported",
};

/** The adapter's side of a Setup stream, which also carries the attempt's sandbox calls. */
export class Lease {
  readonly #calls = new Map<bigint, OpenCall>();
  #lastId = 0n;
  #answers = true;

  constructor(private readonly stream: LeaseStream) {}

  isOpen(): boolean {
    return this.stream.writable;
  }

  /** `sessionKey` names the session of an event or of usage. */
  send(kind: ReplyKind, { onSent, sessionKey }: { onSent?: () => void; sessionKey?: string } = {}): void {
    const bytes = encode(SetupResponseSchema, { kind, sessionKey });
    if (this.stream.writable) this.stream.write(bytes, () => onSent?.());
    else onSent?.();
  }

  end(last?: ReplyKind): void {
    this.stopAnswering();
    if (last) this.send(last);
    if (this.stream.writable) this.stream.end();
  }

  /** Opens a sandbox call. If `onData` throws, that call alone fails. */
  call(
    kind: CallKind,
    onData?: OnData,
    onGateway?: OpenCall["onGateway"],
  ): { id: bigint; ended: Promise<number> } {
    const id = ++this.#lastId;
    const ended = new Promise<number>((resolve, reject) => {
      if (!this.#answers) throw new SandboxError(ENDED);
      this.send({ case: "sandbox", value: { id, kind } });
      this.#calls.set(id, { onData, onGateway, resolve, reject });
    });
    return { id, ended };
  }

  async openGateway(value: { url: string; key: string; headers: Record<string, string> }): Promise<Gateway> {
    let opened: Gateway | undefined;
    await this.call({ case: "openGateway", value }, undefined, ({ url, token }) => (opened = { url, token }))
      .ended;
    if (!opened) throw new SandboxError("The runner gave no gateway.", "unsupported");
    return opened;
  }

  /** Sends more of an open call, and nothing once it has ended. */
  follow(id: bigint, kind: CallKind, onSent?: () => void): void {
    if (this.#calls.has(id)) this.send({ case: "sandbox", value: { id, kind } }, { onSent });
    else onSent?.();
  }

  receive({ id, kind }: SandboxReply): void {
    const call = this.#calls.get(id);
    if (!call || !kind.case) return;
    if (kind.case === "error") {
      call.reject(new SandboxError(kind.value.message, ERROR_CODES[kind.value.code]));
    } else if (kind.case === "exitCode" || kind.case === "done") {
      call.resolve(kind.case === "done" ? 0 : kind.value);
    } else if (kind.case === "gateway") {
      call.onGateway?.(kind.value);
      call.resolve(0);
    } else {
      try {
        return call.onData?.(kind.case, kind.value);
      } catch (error) {
        call.reject(error);
      }
    }
    this.#calls.delete(id);
  }

  /** Fails the sandbox calls that are open, and all later ones. */
  stopAnswering(): void {
    this.#answers = false;
    for (const call of this.#calls.values()) call.reject(new SandboxError(ENDED));
    this.#calls.clear();
  }
}

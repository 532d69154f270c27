/** How messages meet grpc-js. Replies are encoded where they are made, so a bad one throws at its author. */
import { create, type DescMessage, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import type { ServiceDefinition } from "@grpc/grpc-js";
import { AgentService, SendResponseSchema } from "./gen/niceeval/protocol/v1/agent_pb.js";

export const MAX_MESSAGE_BYTES = 64 * 2 ** 20;
const PIECE_BYTES = 2 ** 20;

export const serviceDefinition: ServiceDefinition = Object.fromEntries(
  AgentService.methods.map((method) => [
    method.localName,
    {
      path: `/${AgentService.typeName}/${method.name}`,
      requestStream: method.methodKind === "bidi_streaming",
      responseStream: method.methodKind !== "unary",
      requestSerialize: (bytes: Buffer) => bytes,
      requestDeserialize: (bytes: Buffer) => fromBinary(method.input, bytes),
      responseSerialize: (bytes: Buffer) => bytes,
      responseDeserialize: (bytes: Buffer) => fromBinary(method.output, bytes),
    },
  ]),
);

export function encode<D extends DescMessage>(schema: D, message: MessageInitShape<D>): Buffer {
  const bytes = toBinary(schema, create(schema, message));
  if (bytes.length > MAX_MESSAGE_BYTES) {
    throw new RangeError(
      `A value of ${bytes.length} bytes is over the limit of 64 MiB for one event or result. Shorten it, and store the whole with ctx.attach.`,
    );
  }
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Cuts data into pieces of at most 1 MiB. Empty data is one empty piece. */
export function* pieces(data: string | Uint8Array): Generator<Uint8Array> {
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  let start = 0;
  do yield bytes.subarray(start, (start += PIECE_BYTES));
  while (start < bytes.length);
}

export interface ReplyStream {
  readonly writable: boolean;
  write(bytes: Buffer): unknown;
  end(): unknown;
}

/** Batches a turn's replies. Protobuf reads joined encodings as one merged message. */
export class Outbox {
  #parts: Buffer[] = [];
  #size = 0;
  #usage: Buffer | undefined;
  #timer: NodeJS.Immediate | undefined;

  constructor(private readonly stream: ReplyStream) {}

  isOpen(): boolean {
    return this.stream.writable;
  }

  add(part: MessageInitShape<typeof SendResponseSchema>): void {
    const bytes = encode(SendResponseSchema, part);
    if (bytes.length === 0) return;
    if (this.#size + bytes.length > PIECE_BYTES) this.#flush();
    this.#parts.push(bytes);
    this.#size += bytes.length;
    this.#flushSoon();
  }

  /** Kept apart from the parts, since merging would list a model twice. */
  setUsage(usage: MessageInitShape<typeof SendResponseSchema>["usage"]): void {
    const bytes = encode(SendResponseSchema, { usage });
    if (this.#size > PIECE_BYTES) this.#flush();
    this.#usage = bytes;
    this.#flushSoon();
  }

  end(last: MessageInitShape<typeof SendResponseSchema>): void {
    this.add(last);
    this.#flush();
    this.stream.end();
  }

  #flushSoon(): void {
    this.#timer ??= setImmediate(() => this.#flush());
  }

  #flush(): void {
    clearImmediate(this.#timer);
    if (this.#usage) this.#parts.push(this.#usage);
    if (this.#parts.length > 0 && this.stream.writable) this.stream.write(Buffer.concat(this.#parts));
    this.#parts = [];
    this.#size = 0;
    this.#usage = this.#timer = undefined;
  }
}

/** Serves calls that come as frames on one stream. shared_stream.proto has the rules. */
import { Duplex } from "node:stream";
import {
  type ServerDuplexStream,
  status,
  type StatusObject,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import {
  type CarryRequest,
  CarryResponseSchema,
  FrameKind,
} from "./gen/niceeval/protocol/v1/shared_stream_pb.js";
import { encode, MAX_MESSAGE_BYTES, refuse, serviceDefinition } from "./transport.js";

const HEADER = 9;
const MAX_DATA = 2 ** 16;
const MAX_BATCH = 2 ** 20;
const WINDOW = 2 ** 18;
/** A batch costs the runner more than its frames do, so a busy stream waits a moment to fill one. */
const BUSY_CALLS = 16;
const LINGER_MS = 2;
const METHODS = new Map(["Setup", "Send", "Teardown"].map((name) => [name, name.toLowerCase()]));

export type Carrier = ServerDuplexStream<CarryRequest, Buffer>;

/** One Carry call, and the calls that are open on it. */
export class SharedStream {
  readonly #open = new Map<number, SharedCall>();
  #outgoing: Buffer[] = [];
  #size = 0;
  #flushing = false;
  #closing = false;

  constructor(
    private readonly carrier: Carrier,
    private readonly handlers: UntypedServiceImplementation,
  ) {
    carrier.on("data", ({ frames }: CarryRequest) => {
      const problem = this.#takeAll(Buffer.from(frames.buffer, frames.byteOffset, frames.length));
      if (problem) this.#end(status.INVALID_ARGUMENT, problem);
    });
    carrier.on("end", () => this.#end()).on("close", () => this.#end());
  }

  /** Ends the stream as soon as it has no open call. */
  close(): void {
    this.#closing = true;
    this.#flushSoon();
  }

  put(number: number, kind: FrameKind, data: Buffer): void {
    const header = Buffer.allocUnsafe(HEADER);
    header.writeUInt32BE(number);
    header.writeUInt8(kind, 4);
    header.writeUInt32BE(data.length, 5);
    this.#outgoing.push(header, data);
    this.#size += HEADER + data.length;
    if (this.#size >= MAX_BATCH) this.#flush();
    this.#flushSoon();
  }

  /** Returns the rule that a frame broke, if one did. */
  #takeAll(batch: Buffer): string | undefined {
    for (let at = 0; at < batch.length && this.carrier.writable;) {
      if (at + HEADER > batch.length) return "A frame's header is cut short.";
      const [number, size] = [batch.readUInt32BE(at), batch.readUInt32BE(at + 5)];
      const kind: FrameKind = batch.readUInt8(at + 4);
      at += HEADER + size;
      if (size > MAX_DATA || at > batch.length) return "A frame is over the limit, or is cut short.";
      const data = batch.subarray(at - size, at);
      if (kind !== FrameKind.OPEN) this.#open.get(number)?.receive(kind, data);
      else if (this.#open.has(number)) return `Call ${number} is open already.`;
      else this.#begin(number, data.toString());
    }
    return undefined;
  }

  #begin(number: number, name: string): void {
    const key = METHODS.get(name) ?? "";
    const method = serviceDefinition[key];
    const handler = this.handlers[key] as ((call: unknown) => void) | undefined;
    const call = new SharedCall(this, number, (bytes) => {
      const request: unknown = method?.requestDeserialize(bytes);
      return () => {
        if (method?.requestStream) call.push(request);
        else if (!call.request) handler?.(Object.assign(call, { request }));
      };
    });
    this.#open.set(
      number,
      call.on("close", () => this.#open.delete(number)),
    );
    if (!method) refuse(call, status.UNIMPLEMENTED, "The shared stream carries Setup, Send and Teardown.");
    else if (method.requestStream) handler?.(call);
  }

  #flushSoon(): void {
    if (this.#flushing) return;
    this.#flushing = true;
    const flush = () => {
      this.#flushing = false;
      this.#flush();
      if (this.#closing && this.#open.size === 0) this.#end(status.UNAVAILABLE, "The adapter is stopping.");
    };
    setImmediate(() => {
      const isThin = this.#outgoing.length / 2 < this.#open.size;
      if (this.#open.size > BUSY_CALLS && isThin) setTimeout(flush, LINGER_MS);
      else flush();
    });
  }

  #flush(): void {
    const frames = Buffer.concat(this.#outgoing);
    [this.#outgoing, this.#size] = [[], 0];
    if (frames.length > 0 && this.carrier.writable)
      this.carrier.write(encode(CarryResponseSchema, { frames }));
  }

  #end(code = status.OK, details = ""): void {
    if (this.carrier.writable) refuse(this.carrier, code, details);
    for (const call of this.#open.values()) call.destroy();
  }
}

/** One call on a shared stream. To its handler it behaves as a call of grpc-js does. */
class SharedCall extends Duplex {
  request: unknown;
  #status: Pick<StatusObject, "code" | "details"> = { code: status.OK, details: "" };
  #answered = false;
  #pieces: Buffer[] = [];
  #size = 0;
  #readSinceCredit = 0;
  #window = WINDOW;
  #resume: (() => void) | undefined;

  /** `parse` throws for a bad message, and otherwise returns what delivers it. */
  constructor(
    private readonly stream: SharedStream,
    private readonly number: number,
    private readonly parse: (bytes: Buffer) => () => void,
  ) {
    super({ objectMode: true });
    this.on("error", (error: unknown) => {
      if (!this.writable) return;
      this.#status = error as StatusObject;
      this.end();
    });
  }

  receive(kind: FrameKind, data: Buffer): void {
    if (kind === FrameKind.CANCEL) {
      this.destroy();
    } else if (kind === FrameKind.END) {
      this.push(null);
    } else if (kind === FrameKind.CREDIT && data.length === 4) {
      this.#window += data.readUInt32BE();
      this.#resume?.();
    } else if ((kind === FrameKind.PIECE || kind === FrameKind.MESSAGE) && this.writable) {
      this.#giveCredit(HEADER + data.length);
      this.#pieces.push(data);
      this.#size += data.length;
      if (this.#size > MAX_MESSAGE_BYTES)
        refuse(this, status.RESOURCE_EXHAUSTED, "A message is over 64 MiB.");
      else if (kind === FrameKind.MESSAGE) this.#deliver();
    }
  }

  /** Handlers take each message as it comes, so there is nothing to ask for. */
  override _read(): void {}

  override _write(message: Buffer, _: unknown, done: () => void): void {
    let at = 0;
    this.#resume = () => {
      while (this.#window > 0 && !this.destroyed) {
        const data = message.subarray(at, (at += MAX_DATA));
        this.#window -= HEADER + data.length;
        this.stream.put(this.number, at < message.length ? FrameKind.PIECE : FrameKind.MESSAGE, data);
        if (at >= message.length) break;
      }
      if (this.destroyed || (at > 0 && at >= message.length)) {
        this.#resume = undefined;
        done();
      }
    };
    this.#resume();
  }

  override _final(done: () => void): void {
    const { code, details } = this.#status;
    this.stream.put(this.number, FrameKind.END, Buffer.concat([Buffer.of(code), Buffer.from(details)]));
    this.#answered = true;
    done();
    this.destroy();
  }

  override _destroy(_: unknown, done: (error: null) => void): void {
    if (!this.#answered) this.emit("cancelled");
    this.#resume?.();
    done(null);
  }

  #giveCredit(size: number): void {
    this.#readSinceCredit += size;
    if (this.#readSinceCredit < WINDOW / 2) return;
    const credit = Buffer.allocUnsafe(4);
    credit.writeUInt32BE(this.#readSinceCredit);
    this.stream.put(this.number, FrameKind.CREDIT, credit);
    this.#readSinceCredit = 0;
  }

  #deliver(): void {
    const message = Buffer.concat(this.#pieces);
    [this.#pieces, this.#size] = [[], 0];
    let deliver;
    try {
      deliver = this.parse(message);
    } catch (error) {
      return refuse(this, status.INVALID_ARGUMENT, `Not a valid request: ${(error as Error).message}`);
    }
    deliver();
  }
}

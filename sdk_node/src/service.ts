import {
  type sendUnaryData,
  type ServerWritableStream,
  status,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import type { Agent } from "./agent.js";
import { Attempt } from "./attempt.js";
import * as rpc from "./gen/niceeval/protocol/v1/agent_pb.js";
import { Lease, type LeaseStream } from "./lease.js";
import { encode } from "./transport.js";
import { encodeAbilities } from "./wire.js";

const BUSY_RETRY_MS = 250;

function refuse(call: NodeJS.EventEmitter, code: status, details: string): void {
  call.emit("error", { code, details });
}

/** The four calls of `AgentService`, and the attempts that are open. */
export class Service {
  readonly #attempts = new Map<string, Attempt>();
  #drained: Promise<void> | undefined;
  #onEmpty: (() => void) | undefined;

  readonly handlers: UntypedServiceImplementation = {
    describe: (_: unknown, reply: sendUnaryData<Buffer>) => reply(null, this.#description),
    setup: (call: LeaseStream) => this.#setup(call),
    send: (call: ServerWritableStream<rpc.SendRequest, Buffer>) => this.#send(call),
    teardown: (call: ServerWritableStream<rpc.TeardownRequest, Buffer>) => void this.#teardown(call),
  };
  readonly #description: Buffer;

  constructor(private readonly agent: Agent) {
    const { name, tracing, maxConcurrency } = agent.definition;
    this.#description = encode(rpc.DescribeResponseSchema, {
      name,
      kind: agent.kind === "sandbox" ? rpc.AgentKind.SANDBOX : rpc.AgentKind.REMOTE,
      tracing: tracing && { sharedReceiver: tracing.sharedReceiver, spanRules: tracing.spanRules },
      maxConcurrency,
      ...encodeAbilities(agent),
    });
  }

  /** Answers new attempts with `busy`, and resolves when the open ones have ended. */
  drain(): Promise<void> {
    this.#drained ??= new Promise((resolve) => (this.#onEmpty = resolve));
    if (this.#attempts.size === 0) this.#onEmpty?.();
    return this.#drained;
  }

  async abandonAll(): Promise<void> {
    await Promise.all([...this.#attempts.values()].map((attempt) => attempt.stop()));
  }

  #setup(call: LeaseStream): void {
    const lease = new Lease(call);
    let attempt: Attempt | undefined;
    call.once("data", ({ kind }: rpc.SetupRequest) => {
      if (kind.case !== "start" || !kind.value.attemptId) {
        refuse(call, status.INVALID_ARGUMENT, "Setup must begin with `start`, which names the attempt.");
      } else if (this.#attempts.has(kind.value.attemptId)) {
        refuse(call, status.ALREADY_EXISTS, "An attempt with this id is open.");
      } else if (this.#drained || this.#attempts.size >= (this.agent.definition.maxConcurrency || Infinity)) {
        lease.end({ case: "busy", value: { retryAfterMs: BUSY_RETRY_MS } });
      } else {
        attempt = this.#open(kind.value, lease);
      }
    });
    call.on("data", ({ kind }: rpc.SetupRequest) => {
      if (kind.case === "sandbox") lease.receive(kind.value);
      if (kind.case === "cancelTurn") attempt?.cancelTurn(kind.value.turn);
    });
    // A killed runner looks like a clean close, so every ending is treated alike.
    const release = () => {
      lease.stopAnswering();
      if (attempt) void attempt.abandon();
      else lease.end();
    };
    call.on("end", release).on("close", release);
  }

  #open(start: rpc.AttemptStart, lease: Lease): Attempt {
    const attempt = new Attempt(this.agent, start, lease, () => {
      this.#attempts.delete(start.attemptId);
      if (this.#attempts.size === 0) this.#onEmpty?.();
    });
    this.#attempts.set(start.attemptId, attempt);
    void attempt.open();
    return attempt;
  }

  #send(call: ServerWritableStream<rpc.SendRequest, Buffer>): void {
    const attempt = this.#attempts.get(call.request.attemptId);
    if (!attempt?.takesTurns) {
      refuse(
        call,
        status.NOT_FOUND,
        "No such attempt is open here. A proxy must route by `niceeval-attempt`.",
      );
    } else if (attempt.isMidTurn(call.request.sessionKey)) {
      refuse(call, status.FAILED_PRECONDITION, "The session is in the middle of a turn.");
    } else if (call.request.history.length > 0 && !this.agent.definition.acceptsHistory) {
      refuse(call, status.FAILED_PRECONDITION, "This agent lacks the feature `history`.");
    } else {
      call.on("cancelled", attempt.send(call.request, call));
    }
  }

  async #teardown(call: ServerWritableStream<rpc.TeardownRequest, Buffer>): Promise<void> {
    const send = (kind: Parameters<typeof encode<typeof rpc.TeardownResponseSchema>>[1]["kind"]) => {
      if (call.writable) call.write(encode(rpc.TeardownResponseSchema, { kind }));
    };
    const unwanted = new AbortController();
    const abort = () => unwanted.abort();
    call.on("cancelled", abort);
    const attempt = this.#attempts.get(call.request.attemptId);
    const failures = (await attempt?.close({ send, isOpen: () => call.writable }, unwanted.signal)) ?? [];
    call.off("cancelled", abort);
    if (failures.length > 0) {
      const message = failures.map((failure) => failure.message).join("; ");
      send({
        case: "failure",
        value: { message, stack: failures.map((failure) => failure.stack).join("\n") },
      });
    }
    call.end();
  }
}

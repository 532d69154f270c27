/** Turns the SDK's values into protobuf's, and refuses those that would arrive as something else. */
import { inspect } from "node:util";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Agent, Retryable, type Turn, type TurnInput } from "./agent.js";
import type { AgentEvent, CallStatus, Tool } from "./events.js";
import * as rpc from "./gen/niceeval/protocol/v1/agent_pb.js";
import * as pb from "./gen/niceeval/protocol/v1/events_pb.js";
import type { HistoryMessage } from "./history.js";
import { parseJson, stringifyJson } from "./json.js";

type WireEvent = MessageInitShape<typeof pb.StreamEventSchema>;

const REVISION = 2;
const MAX_LOG_CHARS = 1_000_000;

const ROLES = { assistant: pb.Role.ASSISTANT, user: pb.Role.USER };
const HISTORY_ROLES = { ...ROLES, system: pb.Role.SYSTEM };
const COVERAGES = { complete: rpc.Coverage.COMPLETE, partial: rpc.Coverage.PARTIAL };
const TURN_STATUSES = {
  completed: rpc.TurnStatus.COMPLETED,
  failed: rpc.TurnStatus.FAILED,
  waiting: rpc.TurnStatus.WAITING,
};
const CALL_STATUSES: Record<CallStatus, pb.CallStatus> = {
  completed: pb.CallStatus.COMPLETED,
  failed: pb.CallStatus.FAILED,
  rejected: pb.CallStatus.REJECTED,
};
const TOOLS: Record<Tool, pb.Tool> = {
  unknown: pb.Tool.UNSPECIFIED,
  file_read: pb.Tool.FILE_READ,
  file_write: pb.Tool.FILE_WRITE,
  file_edit: pb.Tool.FILE_EDIT,
  shell: pb.Tool.SHELL,
  web_fetch: pb.Tool.WEB_FETCH,
  web_search: pb.Tool.WEB_SEARCH,
  glob: pb.Tool.GLOB,
  grep: pb.Tool.GREP,
  list_dir: pb.Tool.LIST_DIR,
  agent_task: pb.Tool.AGENT_TASK,
  load_skill: pb.Tool.LOAD_SKILL,
};

function brief(value: unknown): string {
  return inspect(value, { depth: 0, maxStringLength: 80, maxArrayLength: 3, breakLength: Infinity });
}

function oneOf<T>(table: Record<string, T>, key: string, field: string): T {
  if (Object.hasOwn(table, key)) return table[key] as T;
  throw new TypeError(`${field} is ${brief(key)}. Use one of: ${Object.keys(table).join(", ")}.`);
}

function text(value: unknown, field: string): string {
  if (typeof value === "string") return value;
  throw new TypeError(`${field} is ${brief(value)}. It must be a string.`);
}

function nameOf<Name extends string, T>(table: Record<Name, T>, value: T): Name | undefined {
  return (Object.keys(table) as Name[]).find((name) => table[name] === value);
}

/** What Describe and each attempt's `ready` both say of the adapter. */
export function encodeAbilities({ definition: { version, acceptsHistory } }: Agent) {
  return { version, revision: REVISION, features: acceptsHistory ? ["history"] : [] };
}

export function encodeEvent(event: AgentEvent): WireEvent {
  return {
    kind: encodeKind(event),
    parentCallId: event.parentCallId ?? "",
    timeUs: event.time ? BigInt(new Date(event.time).getTime()) * 1000n : 0n,
  };
}

function encodeKind(event: AgentEvent): WireEvent["kind"] {
  const field = (name: string) => `The ${name} of the ${event.type} event`;
  const callId = (call: { callId: string }) => text(call.callId, field("callId"));
  const result = (call: { callId: string; status?: CallStatus; output?: unknown }) => ({
    callId: callId(call),
    status: oneOf(CALL_STATUSES, call.status ?? "completed", field("status")),
    outputJson: stringifyJson(call.output),
  });
  switch (event.type) {
    case "message": {
      const role = oneOf(ROLES, event.role ?? "assistant", field("role"));
      return { case: "message", value: { role, text: text(event.text, field("text")) } };
    }
    case "action.called":
      return {
        case: "actionCalled",
        value: {
          callId: callId(event),
          name: text(event.name, field("name")),
          tool: oneOf(TOOLS, event.tool ?? "unknown", field("tool")),
          inputJson: stringifyJson(event.input),
          targets: [event.targets ?? []].flat().map((target) => text(target, field("target"))),
        },
      };
    case "action.result":
      return { case: "actionResult", value: { ...result(event), code: event.code } };
    case "subagent.called": {
      const name = text(event.name, field("name"));
      return { case: "subagentCalled", value: { callId: callId(event), name, remoteUrl: event.remoteUrl } };
    }
    case "subagent.completed":
      return { case: "subagentCompleted", value: result(event) };
    case "input.requested": {
      if (!event.request?.id) throw new TypeError(`${field("request")} needs an id, for its answer to name.`);
      const { id, prompt, display, action, input, options = [] } = event.request;
      const offered = options.map(({ id, label }) => ({ id: text(id, field("option id")), label }));
      return {
        case: "inputRequested",
        value: { id, prompt, display, action, inputJson: stringifyJson(input), options: offered },
      };
    }
    case "thinking":
      return { case: "thinking", value: { text: text(event.text, field("text")) } };
    case "compaction":
      return { case: "compaction", value: { reason: event.reason } };
    case "error":
      return { case: "error", value: { message: text(event.message, field("message")) } };
    default:
      throw new TypeError(`${brief(event)} is not an event. See the AgentEvent type for those that exist.`);
  }
}

const TURN_FIELDS = ["status", "events", "usage", "data", "coverage", "coverageNote"];

/** Throws unless `send` returned a turn: a reply in any other shape would vanish without a word. */
export function checkTurn(turn: Turn): void {
  if (
    typeof turn !== "object" ||
    Array.isArray(turn) ||
    Object.keys(turn).some((key) => !TURN_FIELDS.includes(key))
  ) {
    throw new TypeError(
      `send returned ${brief(turn)}. Return nothing, or an object with some of: ${TURN_FIELDS.join(", ")}.`,
    );
  }
}

export function encodeEnd(turn: Turn) {
  return {
    status: oneOf(TURN_STATUSES, turn.status ?? "completed", "The turn's status"),
    dataJson: stringifyJson(turn.data),
    coverage: turn.coverage
      ? oneOf(COVERAGES, turn.coverage, "The turn's coverage")
      : rpc.Coverage.UNSPECIFIED,
    coverageNote: turn.coverageNote,
  };
}

export function encodeLog(line: string): string {
  const whole = String(line);
  return whole.length > MAX_LOG_CHARS ? `${whole.slice(0, MAX_LOG_CHARS)} [cut]` : whole;
}

export interface Failure {
  message: string;
  stack: string;
  retryable?: boolean;
  retryAfterMs?: number;
}

export function encodeFailure(error: unknown): Failure {
  const causes = causesOf(error);
  const messages = causes.map((cause) =>
    cause instanceof Error ? cause.message || cause.name : typeof cause === "string" ? cause : brief(cause),
  );
  // Only messages and stacks: the other properties of an HTTP client's error often hold its key.
  const stacks = causes.flatMap((cause) => (cause instanceof Error && cause.stack ? [cause.stack] : []));
  const retryable = error instanceof Retryable;
  return {
    message: encodeLog(messages.reduce((all, next) => (all.includes(next) ? all : `${all}: ${next}`))),
    stack: encodeLog(stacks.join("\nCaused by: ")),
    retryable,
    retryAfterMs: retryable ? Math.min(Math.max(Math.ceil(error.retryAfterMs) || 0, 0), 2 ** 32 - 1) : 0,
  };
}

function causesOf(error: unknown): unknown[] {
  const causes = [error];
  while (error instanceof Error && error.cause !== undefined && !causes.includes(error.cause)) {
    causes.push((error = error.cause));
  }
  return causes;
}

export function decodeInput(request: rpc.SendRequest): TurnInput {
  return {
    text: request.text,
    files: request.files.map(({ name, mimeType, data }) => ({ name, mimeType, data })),
    responses: request.responses.map(({ requestId, answer }) =>
      answer.case ? { requestId, [answer.case]: answer.value } : { requestId },
    ),
    ...(request.history.length > 0 && { history: request.history.map(decodeHistoryMessage) }),
  };
}

function decodeHistoryMessage({ role, text, toolCalls }: rpc.HistoryMessage): HistoryMessage {
  const json = (text: string) => (text ? parseJson(text) : undefined);
  return {
    role: nameOf(HISTORY_ROLES, role) ?? "assistant",
    text,
    toolCalls: toolCalls.map(({ callId, name, inputJson, outputJson, status }) => ({
      callId,
      name,
      input: json(inputJson),
      output: json(outputJson),
      status: nameOf(CALL_STATUSES, status) ?? "completed",
    })),
  };
}

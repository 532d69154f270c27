/** Canonical tools, for assertions that hold across agents. */
export type Tool =
  | "unknown"
  | "file_read"
  | "file_write"
  | "file_edit"
  | "shell"
  | "web_fetch"
  | "web_search"
  | "glob"
  | "grep"
  | "list_dir"
  | "agent_task"
  | "load_skill";

/** `rejected` means that a person or a policy said no; the tool did not break. */
export type CallStatus = "completed" | "failed" | "rejected";

interface BaseEvent {
  /** The subagent call that this happened inside. */
  parentCallId?: string;
  /** By default, when the runner receives the event. */
  time?: Date;
}

/** A whole piece of text, never a token delta. */
export interface MessageEvent extends BaseEvent {
  type: "message";
  /** By default `assistant`. */
  role?: "assistant" | "user";
  text: string;
}

/** The start of a tool call. */
export interface ActionCalledEvent extends BaseEvent {
  type: "action.called";
  /** Pairs the call with its result, which may come in a later turn. */
  callId: string;
  /** The agent's own name for the tool. */
  name: string;
  tool?: Tool;
  input?: unknown;
  /** What the call acts on: paths, the command line, the URL, the skill. */
  targets?: readonly string[];
}

/** The end of the tool call that has the same `callId`. */
export interface ActionResultEvent extends BaseEvent {
  type: "action.result";
  callId: string;
  /** By default `completed`. */
  status?: CallStatus;
  output?: unknown;
  /** A shell command's exit code, or a fetch's HTTP status. */
  code?: number;
}

/** The start of a subagent's work. Its own events have this `callId` as their `parentCallId`. */
export interface SubagentCalledEvent extends BaseEvent {
  type: "subagent.called";
  callId: string;
  name: string;
  remoteUrl?: string;
}

/** The end of a subagent's work. */
export interface SubagentCompletedEvent extends BaseEvent {
  type: "subagent.completed";
  callId: string;
  /** By default `completed`. */
  status?: CallStatus;
  output?: unknown;
}

/** One question for a person. */
export interface InputRequest {
  /** What the answer's `requestId` will be. */
  id: string;
  prompt?: string;
  display?: string;
  /** The tool or action that waits. */
  action?: string;
  input?: unknown;
  options?: readonly { id: string; label?: string }[];
}

/** A question to a person. End the turn with the status `waiting` after it. */
export interface InputRequestedEvent extends BaseEvent {
  type: "input.requested";
  request: InputRequest;
}

/** A whole piece of the model's reasoning. */
export interface ThinkingEvent extends BaseEvent {
  type: "thinking";
  text: string;
}

/** The agent shortened its context. */
export interface CompactionEvent extends BaseEvent {
  type: "compaction";
  reason?: string;
}

/** An error that the agent met. It does not fail the turn; the turn's status does. */
export interface ErrorEvent extends BaseEvent {
  type: "error";
  message: string;
}

/** One thing that the agent did. */
export type AgentEvent =
  | MessageEvent
  | ActionCalledEvent
  | ActionResultEvent
  | SubagentCalledEvent
  | SubagentCompletedEvent
  | InputRequestedEvent
  | ThinkingEvent
  | CompactionEvent
  | ErrorEvent;

/**
 * The four token counts are disjoint: input excludes cached tokens, and output includes reasoning.
 * Leave out what you do not know, because 0 is a claim.
 */
export interface Usage {
  /** By default the experiment's model. */
  model?: string;
  inputTokens?: number;
  outputTokens?: number;
  cacheReadTokens?: number;
  cacheWriteTokens?: number;
  /** The part of `cacheWriteTokens` that is kept for an hour. */
  cacheWrite1hTokens?: number;
  requests?: number;
  /**
   * A cost that the provider reported. It wins over any price table, for this report alone. With `requests: 0`,
   * or with no counts at all, it is the model's total for the turn.
   */
  costUSD?: number;
}

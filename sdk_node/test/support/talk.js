/** A conversation with an adapter over gRPC, with each turn in short. */
import { TurnStatus } from "../../dist/gen/niceeval/protocol/v1/agent_pb.js";
import { CallStatus } from "../../dist/gen/niceeval/protocol/v1/events_pb.js";
import { host } from "./runner.js";

export function answer(requestId, optionId) {
  return [{ requestId, answer: { case: "optionId", value: optionId } }];
}

function line({ kind: { case: kind, value } }) {
  if (kind === "message") return `say ${value.text}`;
  if (kind === "actionCalled") return `call ${value.name}`;
  if (kind === "actionResult") return `${CallStatus[value.status].toLowerCase()} ${value.callId}`;
  return kind === "inputRequested" ? `ask ${value.id}` : kind;
}

/** `agent` is an agent or its `send`. The `send` that this gives takes a prompt or answers. */
export async function talk(t, agent, start) {
  const attempt = await (await host(t, typeof agent === "function" ? { send: agent } : agent)).open(start);
  async function send(said, request) {
    const answers = typeof said !== "string";
    const turn = await attempt.send(answers ? "answers" : said, {
      responses: answers ? said : [],
      ...request,
    });
    const counted = turn.usage.filter(({ inputTokens }) => inputTokens !== undefined);
    const counts = counted.flatMap((each) => [
      each.inputTokens,
      each.outputTokens,
      each.cacheReadTokens ?? 0n,
    ]);
    const summary = {
      status: turn.end && TurnStatus[turn.end.status].toLowerCase(),
      error: turn.failure?.message,
      retryable: turn.failure?.retryable || undefined,
      events: turn.events.map(line),
      data: turn.data,
      lost: turn.end?.coverageNote || undefined,
      tokens: counted.length > 0 ? Number(counts.reduce((all, count) => all + count)) : undefined,
      secrets: turn.secrets.length > 0 ? [...new Set(turn.secrets)] : undefined,
    };
    return Object.fromEntries(Object.entries(summary).filter(([, value]) => value !== undefined));
  }
  return { send, attempt };
}

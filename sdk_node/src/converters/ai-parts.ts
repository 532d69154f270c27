/** What the AI SDK's two streams, of model parts and of UI chunks, have in common. */
import type { TurnInput } from "../agent.js";
import type { Usage } from "../events.js";
import { Deltas } from "../streams/deltas.js";
import { type Call, Converter, decide, type Decision, perSession } from "./base.js";
import type { CallHints } from "./calls.js";
import { cutShort } from "./errors.js";
import { forAnHour, text, tokensWithCache } from "./values.js";

export interface AiUsage {
  inputTokens?: number;
  outputTokens?: number;
  inputTokenDetails?: { cacheReadTokens?: number; cacheWriteTokens?: number };
  /** Before version 6. */
  cachedInputTokens?: number;
  /** The server's own usage. It may hold DeepSeek's cache hits, or Anthropic's one-hour cache writes. */
  raw?: { prompt_cache_hit_tokens?: number; cache_creation?: { ephemeral_1h_input_tokens?: number } };
}

export interface Part {
  type: string;
  id: string;
  text: string;
  delta?: string;
  kind?: string;
  toolCallId: string;
  toolName: string;
  input: unknown;
  output: unknown;
  preliminary?: boolean;
  providerExecuted?: boolean;
  approvalId: string;
  isAutomatic?: boolean;
  approved?: boolean;
  reason?: string;
  finishReason?: string;
}

type OpenCall = Call & Pick<Part, "providerExecuted">;

/** A call that waits for a person, with their decision once it is made. */
export interface Approval {
  id: string;
  call: OpenCall;
  display?: string;
  decision?: Decision;
}

const QUIET = new Set([
  ...["start", "start-step", "text-start", "reasoning-start", "raw", "ping", "steering-message"],
  ...["tool-input-start", "tool-input-delta", "tool-input-end"],
  ...["source", "source-url", "source-document", "file", "reasoning-file"],
]);

const waiting = perSession<Approval[]>();

export function aiTokens(usage: AiUsage | undefined): Usage {
  const { cacheReadTokens = usage?.cachedInputTokens, cacheWriteTokens } = usage?.inputTokenDetails ?? {};
  const read = cacheReadTokens || (usage?.raw?.prompt_cache_hit_tokens ?? cacheReadTokens);
  // Its providers write 0 for a count that the server did not give.
  const counts = tokensWithCache(
    usage?.inputTokens,
    usage?.outputTokens || undefined,
    read,
    cacheWriteTokens,
  );
  return { ...counts, ...forAnHour(counts, usage?.raw?.cache_creation?.ephemeral_1h_input_tokens) };
}

export abstract class AiParts<Item extends Part> extends Converter<Item> {
  /** The calls that have no result yet. */
  protected readonly open = new Map<string, OpenCall>();
  readonly #approvals = waiting(this.session, () => []);
  readonly #deltas = new Deltas<string>();
  readonly #rejected = new Set<string>();

  protected reduce(part: Item): void {
    switch (part.type) {
      case "text-delta":
      case "reasoning-delta":
        return this.#deltas.add(text(part.delta ?? part.text), `${part.type.split("-")[0]} ${part.id}`);
      case "text-end":
        return this.say("message", this.#deltas.take(`text ${part.id}`));
      case "reasoning-end":
        return this.say("thinking", this.#deltas.take(`reasoning ${part.id}`));
      case "tool-output-denied":
        return this.reject(part.toolCallId);
      case "finish-step":
        this.calls.round++;
        return this.flush();
      case "reset-step":
        return void this.#deltas.takeAll();
      case "finish":
        return this.#finish(part.finishReason);
      case "abort":
        return this.broke("The application aborted its stream.");
      case "custom":
        if (part.kind?.endsWith(".compaction")) return this.emit({ type: "compaction" });
        return this.unknown("custom part", part.kind);
      default:
        if (!QUIET.has(part.type)) this.unknown("part", part.type);
    }
  }

  protected override flush(): void {
    for (const [key, said] of this.#deltas.takeAll())
      this.say(key?.startsWith("text") ? "message" : "thinking", said);
  }

  protected called({ toolCallId: id, toolName: name, input, providerExecuted }: Part): void {
    this.flush();
    this.call({ id, name, input });
    this.open.set(id, { id, name, input, providerExecuted });
    this.#rejected.delete(id);
  }

  protected returned(id: string, status: "completed" | "failed", output: unknown, hints?: CallHints): void {
    this.open.delete(id);
    this.result(id, status, output, hints);
  }

  /** A policy's denial may be in the stream twice: as its decision, and as the call's output. */
  protected reject(id: string, reason?: string): void {
    if (this.#rejected.has(id)) return;
    this.open.delete(id);
    this.result(id, "rejected", reason);
    this.#rejected.add(id);
  }

  protected asked({ approvalId: id, reason: display, isAutomatic }: Part, callId: string): void {
    if (isAutomatic) return;
    const call = this.open.get(callId);
    if (!call) return this.lose("an approval belongs to no call");
    this.request(id, call, display);
    this.open.delete(callId);
    this.#approvals.push({ id, call, display });
  }

  /**
   * The approvals that this turn settles; a new prompt denies them. The AI SDK takes all answers at once, so
   * while one is missing this asks again and gives `undefined`.
   */
  protected settle(input: TurnInput): Approval[] | undefined {
    for (const approval of this.#approvals) {
      const response = input.responses.find(({ requestId }) => requestId === approval.id);
      if (response) approval.decision = decide(response);
      if (approval.decision?.approved && input.responses.length > 0)
        this.open.set(approval.call.id, approval.call);
      if (input.responses.length > 0) continue;
      approval.decision = { approved: false, reason: "The user went on without answering." };
      this.reject(approval.call.id, approval.decision.reason);
    }
    const unanswered = this.#approvals.filter(({ decision }) => !decision);
    if (unanswered.length === 0) return this.#approvals.splice(0);
    for (const { id, call, display } of unanswered) this.request(id, call, display);
    this.countNothing();
    this.ended = true;
    return undefined;
  }

  #finish(reason = ""): void {
    this.ended = true;
    this.flush();
    if (reason === "error") this.broke("The model's reply ended in an error.");
    const why = cutShort(reason);
    if (why) this.fail(why);
  }
}

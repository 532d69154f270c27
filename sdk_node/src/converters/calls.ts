/** Distinct ids for calls, since some model servers leave them empty or repeat them. */
import { isDeepStrictEqual } from "node:util";
import type { AgentEvent } from "../events.js";
import { text } from "./values.js";

/** What a result says of its call, which tells apart calls that share an id. */
export interface CallHints {
  parentCallId?: string;
  name?: string;
  input?: unknown;
}

export interface OpenCall extends CallHints {
  id: string;
  round: number;
}

/**
 * One conversation's calls. Each gets an id of its own, and each result the id of its call.
 * An id stays as the model gave it, unless it is empty or was used before: `call#1`, `call_0#2`.
 */
export class Calls {
  /** Goes up when earlier calls are no longer expected to end before later ones. */
  round = 0;
  readonly #used = new Set<string>();
  readonly #repeats = new Map<string, number>();
  readonly #open = new Map<string, OpenCall[]>();
  readonly #latest = new Map<string, string>();
  readonly #subagents = new Map<string | undefined, string[]>();

  /** Whether a call of this round has no result. */
  get unanswered(): boolean {
    return [...this.#open.values()].flat().some(({ round }) => round === this.round);
  }

  /** Records a call, and returns its distinct id. */
  open(given: string, hints: CallHints): string {
    let id = text(given);
    while (!id || this.#used.has(id)) {
      const repeats = (this.#repeats.get(given) ?? 0) + 1;
      this.#repeats.set(given, repeats);
      id = given ? `${given}#${repeats + 1}` : `call#${repeats}`;
    }
    this.#used.add(id);
    this.#latest.set(given, id);
    append(this.#open, given, { ...hints, id, round: this.round });
    return id;
  }

  /** The open calls that a result fits best, oldest first. */
  candidates(given: string, hints: CallHints): OpenCall[] {
    let calls = this.#open.get(given) ?? [];
    for (const key of ["parentCallId", "name", "input"] as const) {
      const fitting = calls.filter((call) => isDeepStrictEqual(call[key], hints[key]));
      if (fitting.length > 0) calls = fitting;
    }
    return calls.filter(({ round }) => round === calls.at(-1)!.round);
  }

  close(given: string, call: OpenCall): void {
    const calls = this.#open.get(given)!;
    calls.splice(calls.indexOf(call), 1);
  }

  /** Returns `event` with the distinct ids of the subagents that it names. */
  renamed(event: AgentEvent): AgentEvent {
    const parentCallId = this.#subagents.get(event.parentCallId)?.[0];
    const sent = parentCallId ? { ...event, parentCallId } : { ...event };
    if (sent.type === "subagent.called") {
      const given = sent.callId;
      append(this.#subagents, given, (sent.callId = this.#latest.get(given) ?? given));
    } else if (sent.type === "subagent.completed") {
      sent.callId = this.#subagents.get(sent.callId)?.shift() ?? sent.callId;
    }
    return sent;
  }
}

function append<Key, Value>(lists: Map<Key, Value[]>, key: Key, value: Value): void {
  if (!lists.get(key)?.push(value)) lists.set(key, [value]);
}

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Usage } from "./events.js";
import type { UsageSchema } from "./gen/niceeval/protocol/v1/agent_pb.js";

const AMOUNTS = [
  "inputTokens",
  "outputTokens",
  "cacheReadTokens",
  "cacheWriteTokens",
  "cacheWrite1hTokens",
  "requests",
  "costUSD",
] as const;
const FIELDS = ["model", ...AMOUNTS];

export type WireUsage = MessageInitShape<typeof UsageSchema>;

/** One report as a message. Throws for an unknown field or a bad amount. */
export function encodeUsage(usage: Usage): WireUsage {
  const alone = new UsageTotals();
  alone.add(usage);
  return alone.encode()[0]!;
}

/** A turn's usage by model, for a runner of revision 1. An amount that nobody reported stays unknown. */
export class UsageTotals {
  readonly #byModel = new Map<string, Usage>();

  add(usage: Usage): void {
    const unknown = Object.keys(usage).find((name) => !FIELDS.includes(name));
    if (unknown) throw new TypeError(`Usage has no field ${unknown}. Use some of: ${FIELDS.join(", ")}.`);
    const model = usage.model ?? "";
    const total = { ...this.#byModel.get(model), model };
    for (const name of AMOUNTS) {
      const amount = usage[name];
      if (amount == null) continue;
      const valid = name === "costUSD" ? Number.isFinite(amount) : Number.isSafeInteger(amount);
      if (!valid || amount < 0) {
        throw new RangeError(
          `Usage has ${name} ${amount}. It must be a number that is not negative, and whole for a count; leave it out if it is unknown.`,
        );
      }
      total[name] = (total[name] ?? 0) + amount;
    }
    this.#byModel.set(model, total);
  }

  encode(): WireUsage[] {
    const int64 = (count?: number) => (count === undefined ? undefined : BigInt(count));
    return [...this.#byModel.values()].map((total) => ({
      model: total.model,
      inputTokens: int64(total.inputTokens),
      outputTokens: int64(total.outputTokens),
      cacheReadTokens: int64(total.cacheReadTokens),
      cacheWriteTokens: int64(total.cacheWriteTokens),
      cacheWrite1hTokens: int64(total.cacheWrite1hTokens),
      requests: total.requests,
      costUsd: total.costUSD,
    }));
  }
}

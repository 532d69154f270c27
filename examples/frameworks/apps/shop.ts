/** The shop that the TypeScript applications work for. shop.py is the same shop. */
import { z } from "zod";

export const INSTRUCTIONS = "You are the support desk of a bicycle shop. Look orders up; never guess.";

const ORDERS = new Map([[1042, { item: "saddle", parcel: "PX-7" }]]);

export const tools = {
  find_order: {
    description: "Gives an order's item and parcel.",
    schema: z.object({ order: z.number() }),
    run: ({ order }: { order: number }) => {
      const found = ORDERS.get(order);
      if (!found) throw new Error(`There is no order ${order}.`);
      return found;
    },
  },
  track_parcel: {
    description: "Says where a parcel is.",
    schema: z.object({ parcel: z.string() }),
    run: ({ parcel }: { parcel: string }) => ({ parcel, city: "Leeds" }),
  },
  refund: {
    description: "Pays an order back.",
    schema: z.object({ order: z.number() }),
    run: ({ order }: { order: number }) => ({ refunded: order }),
  },
};

/** A tool's output, as MCP and pi take it. */
export function asText(output: object) {
  return { content: [{ type: "text" as const, text: JSON.stringify(output) }] };
}

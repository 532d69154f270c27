import { openai } from "@ai-sdk/openai";
import { tool, ToolLoopAgent } from "ai";
import { INSTRUCTIONS, tools } from "../shop.ts";

const { find_order, track_parcel, refund } = tools;

export function supportAgent({ model = "gpt-5.5", instructions = INSTRUCTIONS } = {}) {
  return new ToolLoopAgent({
    model: openai.chat(model),
    instructions,
    tools: {
      find_order: tool({
        description: find_order.description,
        inputSchema: find_order.schema,
        execute: find_order.run,
      }),
      track_parcel: tool({
        description: track_parcel.description,
        inputSchema: track_parcel.schema,
        execute: track_parcel.run,
      }),
      refund: tool({ description: refund.description, inputSchema: refund.schema, execute: refund.run }),
    },
    toolApproval: { refund: "user-approval" },
  });
}

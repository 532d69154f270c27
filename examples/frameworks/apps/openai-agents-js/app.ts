import { Agent, setTracingDisabled, tool } from "@openai/agents";
import { INSTRUCTIONS, tools } from "../shop.ts";

setTracingDisabled(true); // By default the SDK sends its traces to OpenAI.

export const support = new Agent({
  name: "Support",
  model: "gpt-5.5",
  instructions: INSTRUCTIONS,
  tools: Object.entries(tools).map(([name, { description, schema, run }]) =>
    tool({
      name,
      description,
      parameters: schema,
      execute: (input) => run(input as never),
      needsApproval: name === "refund",
    }),
  ),
});

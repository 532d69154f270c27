import {
  createSdkMcpServer,
  type Options,
  query,
  type SDKUserMessage,
  tool,
} from "@anthropic-ai/claude-agent-sdk";
import { asText, INSTRUCTIONS, tools } from "../shop.ts";

/** The caller's `canUseTool` decides on refunds, and its `resume` names the conversation. */
export function answer(prompt: string | AsyncIterable<SDKUserMessage>, options: Options) {
  const shop = createSdkMcpServer({
    name: "shop",
    tools: Object.entries(tools).map(([name, { description, schema, run }]) =>
      tool(name, description, schema.shape, (input) => Promise.resolve(asText(run(input as never)))),
    ),
  });
  return query({
    prompt,
    options: {
      model: "claude-sonnet-4-6",
      systemPrompt: INSTRUCTIONS,
      tools: [],
      settingSources: [],
      permissionMode: "default",
      mcpServers: { shop },
      allowedTools: ["mcp__shop__find_order", "mcp__shop__track_parcel"],
      ...options,
    },
  });
}

import { ClaudeAgent, defineAgent, serve } from "@niceeval/sdk";
import { answer } from "./app.ts";

// The evals know the shop's tools by their own names.
const rename = (name: string) => name.replace("mcp__shop__", "");

await serve(
  defineAgent({
    name: "claude-agent",
    send: (input, ctx) =>
      ClaudeAgent.run(input, ctx, ({ prompt, options }) => answer(prompt, options), { rename }),
  }),
);

import { CodexThread, defineAgent, serve } from "@niceeval/sdk";
import { conversation } from "./app.ts";

// The evals know the shop's tools by their own names.
const rename = (name: string) => name.replace("mcp__shop__", "");

await serve(
  defineAgent({
    name: "codex",
    send: (input, ctx) =>
      CodexThread.run(
        input,
        ctx,
        ({ threadId, input, signal }) => conversation(threadId).runStreamed(input, { signal }),
        { rename },
      ),
  }),
);

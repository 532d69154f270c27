import { defineAgent, OpenAIAgents, serve } from "@niceeval/sdk";
import { run } from "@openai/agents";
import { support } from "./app.ts";

await serve(
  defineAgent({
    name: "openai-agents-js",
    acceptsHistory: true,
    send: (input, ctx) =>
      OpenAIAgents.run(input, ctx, ({ input, lastAgent, signal }) =>
        run(lastAgent ?? support, input, { stream: true, signal }),
      ),
  }),
);

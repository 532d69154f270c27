/** The third depth: the experiment picks the model and the prompt. */
import { AiSdk, defineAgent, serve } from "@niceeval/sdk";
import { supportAgent } from "./app.ts";

await serve(
  defineAgent({
    name: "ai-sdk",
    acceptsHistory: true,
    send(input, ctx) {
      const agent = supportAgent({
        model: ctx.model,
        instructions: ctx.flags.instructions as string | undefined,
      });
      return AiSdk.run(input, ctx, (call) => agent.stream(call));
    },
  }),
);

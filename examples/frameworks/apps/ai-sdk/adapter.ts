/** The first depth: `send` alone. */
import { AiSdk, defineAgent, serve } from "@niceeval/sdk";
import { supportAgent } from "./app.ts";

const agent = supportAgent();

await serve(
  defineAgent({
    name: "ai-sdk",
    acceptsHistory: true,
    send: (input, ctx) => AiSdk.run(input, ctx, (call) => agent.stream(call)),
  }),
);

import { defineAgent, Pi, serve } from "@niceeval/sdk";
import { supportAgent } from "./app.ts";

await serve(
  defineAgent({
    name: "pi",
    acceptsHistory: true,
    send: (input, ctx) => Pi.run(input, ctx, (approve) => supportAgent(approve)),
  }),
);

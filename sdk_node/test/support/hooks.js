/** An adapter that leaves a line in a file for each hook. */
import { appendFileSync } from "node:fs";
import { defineAgent, serve } from "@niceeval/sdk";

function note(hook) {
  process.stdout.write(`${hook}\n`);
  appendFileSync(process.env.NOTES, `${hook}\n`);
}

setInterval(() => {}, 1000);
await serve(
  defineAgent({
    name: "hooks",
    setup: () => () => note("cleanup"),
    send() {},
    teardown: () => note("teardown"),
  }),
);

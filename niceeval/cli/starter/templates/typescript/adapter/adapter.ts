// Puts an agent behind niceeval. The body of `send` is a stand-in: call your own agent there.

import { defineAgent, serve } from "@niceeval/sdk";

const agent = defineAgent({
  name: "my-agent",
  // Change the version whenever the agent's behaviour may have changed.
  version: "1",
  async send(input, ctx) {
    const city = /weather in (\p{L}+)/u.exec(input.text)?.[1];
    if (!city) return { events: [{ type: "message", text: "Ask me about the weather in a city." }] };

    // Report what the agent does as it happens. Evals assert on these events.
    ctx.emit({ type: "action.called", callId: "call-1", name: "get_weather", input: { city } });
    ctx.emit({ type: "action.result", callId: "call-1", output: { celsius: 21 } });

    // With a real model, add ctx.reportUsage({ inputTokens, outputTokens }).
    return { events: [{ type: "message", text: `It is 21 °C in ${city}.` }] };
  },
});

await serve(agent);

/** An adapter for others.ts. The flag `variant` picks the framework and how it runs. */
import * as sdk from "@niceeval/sdk";
import { run } from "@openai/agents";
import { createAgentUIStreamResponse } from "ai";
import { aiAgent, claudeCoder, codexCoder, team } from "./others.ts";
import { supportAgent as piAgent } from "./pi/app.ts";

function agents(input, ctx, stream) {
  const first = (ctx.state.agent ??= team(input.text));
  return sdk.OpenAIAgents.run(input, ctx, ({ input, lastAgent, signal }) =>
    run(lastAgent ?? first, input, { stream, signal, maxTurns: 15 }),
  );
}

function useChat(input, ctx) {
  const messageMetadata = ({ part }) => (part.type === "finish" ? { spent: part.totalUsage } : undefined);
  const post = async (messages) => {
    const uiMessages = JSON.parse(JSON.stringify(messages));
    return (await createAgentUIStreamResponse({ agent: aiAgent(""), uiMessages, messageMetadata })).body;
  };
  const clientTools = { locate: () => ({ city: "York" }) };
  return sdk.UiMessageStream.run(input, ctx, post, { clientTools, usage: ({ spent }) => spent });
}

const rename = (name) => name.replace("mcp__shop__", "");

const VARIANTS = {
  "ai-sdk-whole": (input, ctx) => sdk.AiSdk.run(input, ctx, (call) => aiAgent(input.text).generate(call)),
  "ai-sdk-streamed": (input, ctx) => sdk.AiSdk.run(input, ctx, (call) => aiAgent(input.text).stream(call)),
  "ai-sdk-convert": async ({ text }, ctx) =>
    new sdk.AiSdk(ctx).convert(await aiAgent(text).stream({ prompt: text })),
  "agents-convert": async ({ text }, ctx) => new sdk.OpenAIAgents(ctx).convert(await run(team(text), text)),
  "use-chat": useChat,
  "claude-agent": (input, ctx) => sdk.ClaudeAgent.run(input, ctx, claudeCoder, { rename }),
  codex: (input, ctx) => sdk.CodexThread.run(input, ctx, codexCoder),
  pi: (input, ctx) => sdk.Pi.run(input, ctx, () => piAgent(async () => ({ approved: false }))),
  "agents-streamed": (input, ctx) => agents(input, ctx, true),
  "agents-whole": (input, ctx) => agents(input, ctx, false),
};

await sdk.serve(
  sdk.defineAgent({ name: "variants", send: (input, ctx) => VARIANTS[ctx.flags.variant](input, ctx) }),
);

/** Prints vectors of what the TypeScript libraries yield. */
import * as sdk from "@niceeval/sdk";
import { run } from "@openai/agents";
import { createAgentUIStream, readUIMessageStream } from "ai";
import { conversation } from "./codex/app.ts";
import { aiAgent, claudeCoder, codexCoder, team } from "./others.ts";
import { supportAgent as piAgent } from "./pi/app.ts";

// Long, or about this machine, and read by no converter.
const LEFT_OUT = new Set([
  "request",
  "performance",
  "headers",
  "partial",
  "messages",
  "agent",
  "sourceAgent",
  "targetAgent",
  "output_file",
]);

function plain(value) {
  const keep = (key, field) =>
    LEFT_OUT.has(key) ? undefined : field instanceof Error ? field.message : field;
  return JSON.parse(JSON.stringify(value, keep).replaceAll(/[^"\\ ]*\/work-\w+/g, "/project"));
}

async function aiSdk(prompt) {
  return Array.fromAsync((await aiAgent(prompt).stream({ prompt })).stream);
}

async function uiMessages(text) {
  const messageMetadata = ({ part }) =>
    part.type === "finish" ? { totalUsage: part.totalUsage } : undefined;
  const uiMessages = [{ id: "u", role: "user", parts: [{ type: "text", text }] }];
  const options = { agent: aiAgent(text), uiMessages, messageMetadata, generateMessageId: () => "m" };
  return Array.fromAsync(await createAgentUIStream(options));
}

async function claude(prompt) {
  const options = { includePartialMessages: true, forwardSubagentText: true };
  const short = (message) =>
    message.subtype === "init" ? { type: "system", subtype: "init", session_id: "s" } : message;
  const messages = await Array.fromAsync(claudeCoder({ prompt, options }), short);
  return messages.filter(
    ({ event }) => !event?.type.startsWith("content_block") && event?.type !== "message_stop",
  );
}

async function codex(input) {
  const { events } = await (input.includes("order")
    ? conversation().runStreamed(input)
    : codexCoder({ input }));
  return Array.fromAsync(events);
}

async function pi(prompt) {
  const [agent, events] = [piAgent(async () => ({ approved: true })), []];
  agent.subscribe((event) => void (event.type !== "message_update" && events.push(plain(event))));
  await agent.prompt(prompt);
  return events;
}

async function agents(prompt) {
  const events = await Array.fromAsync(await run(team(prompt), prompt, { stream: true }));
  return events.filter(({ data }) => data?.type !== "model");
}

const ORDERS = ["Where is order 1042 now?", "Where is order 9 now?"];
const AI = [...ORDERS, "Do it all", "Get it wrong", "Break the rules"];
const SOURCES = {
  "ai-sdk": [sdk.AiSdk, aiSdk, AI],
  "ui-message-stream": [sdk.UiMessageStream, uiMessages, AI],
  "claude-agent": [sdk.ClaudeAgent, claude, ["Do some work", "Use a subagent", "Break the rules"]],
  "codex-thread": [sdk.CodexThread, codex, [...ORDERS, "Do some work"]],
  pi: [sdk.Pi, pi, [...ORDERS, "Get it wrong"]],
  "openai-agents-js": [sdk.OpenAIAgents, agents, [...ORDERS, "Hand over"]],
};

const files = {};
for (const [file, [Converter, source, prompts]] of Object.entries(SOURCES)) {
  files[file] = [];
  for (const name of prompts) {
    const items = plain(await source(name));
    const { events, status, coverage, usage } = await new Converter().read(items);
    files[file].push({ name, items, events, status, coverage, usage });
    if (source !== uiMessages) continue;
    // The library's own reading, for ours to be compared with.
    const stream = ReadableStream.from(structuredClone(items));
    files[file].at(-1).message = (await Array.fromAsync(readUIMessageStream({ stream }))).at(-1);
  }
}
console.log(JSON.stringify(files));

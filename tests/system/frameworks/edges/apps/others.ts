/** The TypeScript frameworks, set up in other ways than the example's. */
import { mkdtempSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { openai } from "@ai-sdk/openai";
import { Agent } from "@openai/agents";
import { Codex } from "@openai/codex-sdk";
import { Output, ToolLoopAgent } from "ai";
import { z } from "zod";
import { supportAgent } from "./ai-sdk/app.ts";
import { answer } from "./claude-agent/app.ts";
import { support } from "./openai-agents-js/app.ts";
import { INSTRUCTIONS } from "./shop.ts";

const model = "gpt-5.5";
const place = z.object({ city: z.string() });
const workdir = () => mkdtempSync(join(homedir(), "work-"));

/** With a tool that the page carries out, and a policy. */
export function aiAgent(prompt) {
  return new ToolLoopAgent({
    model: openai.responses(model),
    providerOptions: { openai: { store: false } },
    instructions: INSTRUCTIONS,
    tools: { ...supportAgent().tools, locate: { inputSchema: z.object({}) } },
    toolApproval: { refund: ({ order }) => (order === 666 ? "denied" : "user-approval") },
    output: prompt.includes("JSON") ? Output.object({ schema: place }) : undefined,
  });
}

/** With a handoff, and an agent as a tool. */
export function team(prompt) {
  const researcher = new Agent({ name: "Researcher", model, tools: support.tools });
  return support.clone({
    tools: [
      ...support.tools,
      researcher.asTool({ toolName: "research", toolDescription: "Looks things up." }),
    ],
    handoffs: [new Agent({ name: "Billing", model })],
    outputType: prompt.includes("JSON") ? place : "text",
  });
}

/** With built-in tools, and a hook that denies refunds. */
export function claudeCoder({ prompt, options }) {
  const tools = ["Agent", "Bash", "Write"];
  const deny = async () => ({
    hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "deny" },
  });
  return answer(prompt, {
    ...options,
    tools,
    allowedTools: [...tools, "mcp__shop__track_parcel"],
    hooks: { PreToolUse: [{ matcher: "mcp__shop__refund", hooks: [deny] }] },
    cwd: workdir(),
    maxTurns: 4,
  });
}

export function codexCoder({ input, signal }) {
  const scripted = { name: "scripted", base_url: process.env.OPENAI_BASE_URL, env_key: "OPENAI_API_KEY" };
  const config = {
    model_provider: "scripted",
    model_providers: { scripted },
    analytics: { enabled: false },
    features: { plugins: false, remote_plugin: false, apps: false },
  };
  const options = {
    model,
    sandboxMode: "danger-full-access",
    workingDirectory: workdir(),
    skipGitRepoCheck: true,
  };
  return new Codex({ config }).startThread(options).runStreamed(input, { signal });
}

import { Codex, type ThreadOptions } from "@openai/codex-sdk";
import { INSTRUCTIONS } from "../shop.ts";

const codex = new Codex({
  config: {
    developer_instructions: INSTRUCTIONS,
    mcp_servers: {
      shop: {
        command: process.execPath,
        args: [`${import.meta.dirname}/mcp.ts`],
        required: true,
        omit_tools_from: ["deferred"],
      },
    },
    model_provider: "shop",
    model_providers: {
      shop: {
        name: "OpenAI, or a stand-in",
        base_url: process.env.OPENAI_BASE_URL ?? "https://api.openai.com/v1",
        env_key: "OPENAI_API_KEY",
        wire_api: "responses",
      },
    },
    check_for_update_on_startup: false,
    analytics: { enabled: false },
    feedback: { enabled: false },
    features: { shell_tool: false, plugins: false, remote_plugin: false, apps: false },
  },
});

const options: ThreadOptions = {
  model: "gpt-5.5",
  sandboxMode: "read-only",
  webSearchMode: "disabled",
  skipGitRepoCheck: true,
};

export function conversation(id?: string) {
  return id ? codex.resumeThread(id, options) : codex.startThread(options);
}

export { AiSdk } from "./ai-sdk.js";
export { Converter, type ConverterOptions, type Decision } from "./base.js";
export { ClaudeAgent, type ClaudeQuery } from "./claude-agent.js";
export { type CodexOptions, type CodexPrompt, CodexThread } from "./codex.js";
export { OpenAIAgents } from "./openai-agents.js";
export { Pi, type PiAgent, type PiApprove } from "./pi.js";
export { uiMessageStreamAgent, type UiMessageStreamAgentOptions } from "./ui-agent.js";
export { UiMessageStream, type UiStreamOptions } from "./ui-stream.js";

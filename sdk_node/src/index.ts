export { defineAgent, defineSandboxAgent, Retryable } from "./agent.js";
export type * from "./agent.js";
export type * from "./events.js";
export { parseJson, stringifyJson } from "./json.js";
export * from "./sandbox.js";
export type { ServeOptions } from "./security.js";
export { type AgentServer, listen, serve } from "./server.js";
export { Session } from "./session.js";

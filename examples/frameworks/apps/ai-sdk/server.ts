/** The endpoint of the shop's `useChat` page, which shows each answer's tokens. */
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { pipeAgentUIStreamToResponse } from "ai";
import { supportAgent } from "./app.ts";

async function chat(request: IncomingMessage, response: ServerResponse) {
  const { messages } = (await json(request)) as { messages: unknown[] };
  await pipeAgentUIStreamToResponse({
    response,
    agent: supportAgent(),
    uiMessages: messages,
    messageMetadata: ({ part }) => (part.type === "finish" ? { totalUsage: part.totalUsage } : undefined),
  });
}

export const server = createServer((request, response) => {
  chat(request, response).catch((error: unknown) => {
    if (!response.headersSent) response.writeHead(400);
    response.end(String(error));
  });
});

if (import.meta.main) server.listen(3000, "127.0.0.1");

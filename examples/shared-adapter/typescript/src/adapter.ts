// Turns the support app's HTTP and server-sent events into niceeval's turns and events.

import { defineAgent, Deltas, drive, serve, sse } from "@niceeval/sdk";
import type { AgentContext, Ask, Turn } from "@niceeval/sdk";

const app = process.env.SUPPORT_URL ?? "http://127.0.0.1:8400";

type Frame =
  | { type: "conversation"; id: string }
  | { type: "text"; delta: string }
  | { type: "usage"; input: number; output: number }
  | { type: "tool_call"; id: string; name: string; arguments: unknown }
  | { type: "tool_result"; id: string; result: unknown }
  | { type: "tool_denied"; id: string }
  | { type: "approval"; id: string; name: string; arguments: unknown; question: string }
  | { type: "done" };

async function post(path: string, body: object, signal: AbortSignal): Promise<Response> {
  const headers = { "content-type": "application/json" };
  const response = await fetch(app + path, { method: "POST", headers, body: JSON.stringify(body), signal });
  if (!response.ok) throw new Error(`The app answered ${path} with ${response.status}.`);
  return response;
}

/** Reads one stream to its end, which takes two turns if it meets an approval. */
async function chat(prompt: string, ctx: AgentContext, ask: Ask): Promise<Turn> {
  const request = {
    text: prompt,
    conversation: ctx.session.id,
    database: (ctx.fixture as { database?: string } | undefined)?.database,
    skip_approval: ctx.flags.skip_approval,
  };
  const { body } = await post("/chat", request, ctx.signal);
  const text = new Deltas();

  for await (const { data } of sse(body ?? [])) {
    const frame = JSON.parse(data) as Frame;
    switch (frame.type) {
      case "conversation":
        ctx.session.capture(frame.id);
        break;
      case "text":
        text.add(frame.delta);
        break;
      case "usage":
        ctx.reportUsage({ inputTokens: frame.input, outputTokens: frame.output, requests: 1 });
        break;
      case "tool_call":
        ctx.emit({ type: "action.called", callId: frame.id, name: frame.name, input: frame.arguments });
        break;
      case "tool_result":
        ctx.emit({ type: "action.result", callId: frame.id, output: frame.result });
        break;
      case "tool_denied":
        ctx.emit({ type: "action.result", callId: frame.id, status: "rejected" });
        break;
      case "approval": {
        const { id, question, name, arguments: input } = frame;
        const options = [{ id: "approve" }, { id: "deny" }];
        const answer = await ask({ id, prompt: question, action: name, input, options }, () => ({
          coverage: "complete",
        }));
        await post(`/approvals/${id}`, { approved: answer.optionId === "approve" }, ctx.signal);
        break;
      }
      case "done":
        return { events: [{ type: "message", text: text.take() }], coverage: "complete" };
      default:
        // Skipping it would make the claim of complete coverage false.
        throw new Error(`The app sent a frame of an unknown type: ${data}`);
    }
  }
  throw new Error("The app's stream ended before its turn did.");
}

await serve(
  defineAgent({
    name: "support",
    version: "1",
    send: (input, ctx) => drive(input, ctx, (ctx, ask) => chat(input.text, ctx, ask)),
  }),
);

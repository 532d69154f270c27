/** `uiMessageStreamAgent` against endpoints that misbehave. tests/system/frameworks has it against the real AI SDK. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { uiMessageStreamAgent } from "@niceeval/sdk";
import { answer, talk } from "./support/talk.js";

const say = (delta) => [{ type: "text-delta", id: "0", delta }];

function stream(response, ...chunks) {
  response.writeHead(200, { "content-type": "text/event-stream; charset=utf-8" });
  response.end(
    chunks.map((chunk) => `data: ${typeof chunk === "string" ? chunk : JSON.stringify(chunk)}\n\n`).join(""),
  );
}

/** Each of `replies` answers one request. */
async function chat(t, replies, options, start) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ headers: request.headers, body: await json(request) });
    replies.shift()(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/api/chat?key=hidden`;
  return { requests, ...(await talk(t, uiMessageStreamAgent({ name: "chat", url, ...options }), start)) };
}

test("a request has the history, the answers, the trace context and the adapter's own fields", async (t) => {
  const asks = [
    { type: "start", messageId: "m1" },
    { type: "tool-input-available", toolCallId: "c", toolName: "refund", input: {} },
    { type: "tool-approval-request", toolCallId: "c", approvalId: "q", signature: "signed" },
    { type: "finish", messageMetadata: { usage: { inputTokens: 5, outputTokens: 2 } } },
  ];
  const replies = [
    (response) => stream(response, ...asks),
    (response) => stream(response, { type: "tool-output-denied", toolCallId: "c" }, ...say("no"), "[DONE]"),
  ];
  const options = { headers: { authorization: "Bearer sk-1234" }, body: (ctx) => ({ model: ctx.model }) };
  const { send, requests } = await chat(t, replies, options, { model: "m", otlpEndpoint: "unused" });
  const asked = { status: "waiting", events: ["call refund", "ask q"], tokens: 7, secrets: ["sk-1234"] };
  assert.deepEqual(await send("refund", { traceHeaders: { traceparent: "00-ab" } }), asked);
  // The first response's usage is still in the message's metadata, and is not this turn's.
  assert.deepEqual(await send(answer("q", "deny")), {
    status: "completed",
    events: ["rejected c", "say no"],
    secrets: ["sk-1234"],
  });

  const [first, second] = requests;
  assert.deepEqual([first.headers.traceparent, first.headers.authorization], ["00-ab", "Bearer sk-1234"]);
  assert.deepEqual(
    first.body.messages.map(({ parts }) => parts),
    [[{ type: "text", text: "refund" }]],
  );
  assert.deepEqual([second.body.id, second.body.model, second.body.messageId], [first.body.id, "m", "m1"]);
  const approval = { id: "q", signature: "signed", approved: false };
  const part = { type: "tool-refund", toolCallId: "c", state: "approval-responded", input: {}, approval };
  assert.deepEqual(second.body.messages[1].parts, [part]);
});

test("an endpoint that sends no whole stream errors the attempt, and says why", async (t) => {
  const cases = [
    [(response) => response.writeHead(401).end("Sign in"), /api\/chat answered with HTTP 401: Sign in$/],
    [(response) => response.writeHead(302, { location: "/login" }).end(), /HTTP 302: \/login$/],
    [
      (response) => response.writeHead(200, { "content-type": "text/html" }).write("<p>".repeat(999)),
      /text\/html, not a UI/,
    ],
    [
      (response) => stream(response, { type: "error", errorText: "no key" }, "[DONE]"),
      /holds an error: no key$/,
    ],
    [(response) => stream(response, ...say("half")), /ended before its turn did/],
    [(response) => response.destroy(), /^Nothing answered at http:\S+\/api\/chat\. Start/],
  ];
  const { send } = await chat(
    t,
    cases.map(([reply]) => reply),
  );
  for (const [, expected] of cases) {
    const { error, retryable } = await send("hi");
    assert.match(error, expected);
    assert.deepEqual([error.includes("hidden"), error.length < 700, retryable], [false, true, undefined]);
  }
});

test("a rate limit is retryable, and a frame that is not JSON drops the claim", async (t) => {
  const replies = [
    (response) => response.writeHead(429).end(),
    (response) => stream(response, "{oops", ...say("hi"), "[DONE]"),
  ];
  const { send } = await chat(t, replies);
  assert.equal((await send("hi")).retryable, true);
  const { events, lost } = await send("hi");
  assert.deepEqual([events, lost.startsWith("an item could not be read")], [["say hi"], true]);
});

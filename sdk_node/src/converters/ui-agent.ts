import { randomUUID } from "node:crypto";
import { type Agent, type AgentContext, type AgentDefinition, defineAgent } from "../agent.js";
import { stringifyJson } from "../json.js";
import { UiMessageStream, type UiStreamOptions } from "./ui-stream.js";

type FromContext<T> = T | ((ctx: AgentContext) => T | Promise<T>);

const CREDENTIAL = /authorization|cookie|key|token|secret/i;
const MAX_QUOTE = 500;

/** The options of `uiMessageStreamAgent`. */
export interface UiMessageStreamAgentOptions extends Omit<AgentDefinition, "send">, UiStreamOptions {
  /** The endpoint that `useChat` posts to. */
  url: FromContext<string | URL>;
  /** A value is masked if its name says that it is a credential. */
  headers?: FromContext<Record<string, string>>;
  /** More fields for the request's body, such as the experiment's model or flags. */
  body?: FromContext<object>;
}

/** A whole adapter for a `useChat` endpoint. It does what the page does: keeps the history, and answers approvals. */
export function uiMessageStreamAgent(options: UiMessageStreamAgentOptions): Agent {
  const { url, headers, body, usage, clientTools, rename, ...definition } = options;
  if (!url) throw new TypeError(`The agent ${options.name} needs the url of its chat endpoint.`);
  return defineAgent({
    ...definition,
    send: (input, ctx) =>
      UiMessageStream.run(input, ctx, (messages) => post({ url, headers, body }, messages, ctx), {
        usage,
        clientTools,
        rename,
      }),
  });
}

async function post(
  options: Pick<UiMessageStreamAgentOptions, "url" | "headers" | "body">,
  messages: { id: string; role: string }[],
  ctx: AgentContext,
): Promise<AsyncIterable<Uint8Array>> {
  const given = <T>(value: FromContext<T>) => (value instanceof Function ? value(ctx) : value);
  const url = new URL(await given(options.url));
  const where = url.origin + url.pathname; // The rest may hold a key.
  const headers = new Headers({ "content-type": "application/json", ...ctx.telemetry?.headers });
  for (const [name, value] of Object.entries((await given(options.headers)) ?? {})) {
    if (CREDENTIAL.test(name)) ctx.mask(value.replace(/^(Bearer|Basic) /i, ""));
    headers.set(name, value);
  }
  ctx.session.capture(randomUUID());
  const last = messages.at(-1);
  const messageId = last?.role === "assistant" ? last.id : undefined;
  const body = {
    ...(await given(options.body)),
    id: ctx.session.id,
    messages,
    trigger: "submit-message",
    messageId,
  };
  // A redirect is not followed: it leads to a login page, or takes the headers to another host.
  const request = {
    method: "POST",
    headers,
    body: stringifyJson(body),
    signal: ctx.signal,
    redirect: "manual",
  } as const;
  const response = await fetch(url, request).catch((cause: unknown) => {
    throw new Error(`Nothing answered at ${where}. Start the application, or change the adapter's url`, {
      cause,
    });
  });
  const type = response.headers.get("content-type") ?? "no content type";
  if (response.ok && response.body && type.toLowerCase().startsWith("text/event-stream"))
    return response.body;
  const what = response.ok ? `${type}, not a UI message stream` : `HTTP ${response.status}`;
  throw Object.assign(new Error(`${where} answered with ${what}: ${await opening(response)}`), {
    status: response.status,
    headers: response.headers,
  });
}

/** The start of a body, which may have no end. */
async function opening(response: Response): Promise<string> {
  let text = response.headers.get("location") ?? "";
  for await (const piece of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    if ((text += piece).length > MAX_QUOTE) break;
  }
  return text.slice(0, MAX_QUOTE) || "(no body)";
}

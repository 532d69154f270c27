/** The events of pi's `Agent`, and of its coding agent's sessions. */
import type { AgentContext, Turn, TurnInput } from "../agent.js";
import { drive } from "../streams/drive.js";
import { type Call, Converter, type ConverterOptions, type Decision, perSession } from "./base.js";
import { cutShort } from "./errors.js";
import { piMessages } from "./history.js";
import { TABLES } from "./tables.js";
import { classify } from "./tools.js";
import { base64, forAnHour, isWhole, list, onlyImages, parseOutput, text, tokens } from "./values.js";

interface PiUsage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  cacheWrite1h?: number;
  cost?: { total: number };
}

interface Message {
  role: string;
  model: string;
  content: { type: string; text: string; thinking: string }[];
  usage?: PiUsage;
  stopReason: string;
  errorMessage?: string;
}

interface PiEvent {
  type: string;
  id: string;
  message: Message;
  toolCallId: string;
  toolName: string;
  args: unknown;
  isError: boolean;
  result?: { content?: unknown; structuredContent?: { exit_code?: number }; usage?: PiUsage };
  reason: string;
  willRetry?: boolean;
}

type Hook = (
  call: { toolCall: { id: string } },
  ...rest: unknown[]
) => Promise<{ block?: boolean } | undefined>;

/** The part of pi's `Agent` that the converter uses. */
export interface PiAgent {
  subscribe(listener: (event: unknown) => void): () => void;
  prompt(text: string, images?: { type: "image"; data: string; mimeType: string }[]): Promise<void>;
  abort(): void;
  beforeToolCall?: unknown;
  /** Needed only for a history. */
  state?: { messages: unknown[] };
}

/** Asks the eval about a tool call. It is for the agent's `beforeToolCall` to await. */
export type PiApprove = (toolCall: { id: string; name: string; arguments: unknown }) => Promise<Decision>;

interface Conversation {
  agent: PiAgent;
  /** The run in hand, which outlives its turn at an approval. */
  run?: { denied: Set<string>; approve(call: Call): Promise<Decision> };
}

const conversations = perSession<Conversation>();

/** Takes the events that `subscribe` gives. */
export class Pi extends Converter<PiEvent> {
  #cutShort: string | undefined;

  /** Runs one turn. `create` makes the agent, once for each conversation. */
  static run(
    input: TurnInput,
    ctx: AgentContext,
    create: (approve: PiApprove) => PiAgent,
    options?: ConverterOptions,
  ): Promise<Turn> {
    const images = onlyImages(input.files, "pi");
    const conversation = conversations(ctx.session, () => open(create, piMessages(input)));
    return drive(input, ctx, async (ctx, ask) => {
      const { agent } = conversation;
      const converter = new Pi(ctx, options);
      conversation.run = { denied: converter.denied, approve: (call) => converter.approval(ask, call) };
      const unsubscribe = agent.subscribe((event) => converter.feed(event));
      const abort = () => agent.abort();
      ctx.signal.addEventListener("abort", abort);
      try {
        await agent.prompt(
          input.text,
          images.map((file) => ({ type: "image", data: base64(file), mimeType: file.mimeType })),
        );
      } finally {
        ctx.signal.removeEventListener("abort", abort);
        unsubscribe();
      }
      return converter.end();
    });
  }

  protected reduce(event: PiEvent): void {
    const { toolCallId: id, toolName: name, args: input, result } = event;
    switch (event.type) {
      case "session":
        return this.session.capture(text(event.id));
      case "agent_start":
        return void (this.ended = false);
      case "message_end":
        return this.#message(event.message);
      case "tool_execution_start":
        return this.#call({ id, name, input });
      case "tool_execution_end": {
        const code = name === "bash" ? result?.structuredContent?.exit_code : undefined;
        const [status, output] = [
          event.isError ? "failed" : "completed",
          parseOutput(result!.content),
        ] as const;
        if (name === "subagent") {
          this.emit({ type: "subagent.completed", callId: id, status, output });
          this.lose("the calls of a subagent are not in the stream");
        }
        if (this.calls.candidates(id, {}).length === 0) this.lose("a result belongs to no call");
        this.result(id, status, output, { code, name });
        return result?.usage && this.#meter(undefined, result.usage);
      }
      case "compaction_end":
        if (!result) return;
        this.emit({ type: "compaction", reason: text(event.reason) });
        return this.#meter(undefined, result.usage);
      case "agent_end":
      case "agent_settled":
        this.ended = !event.willRetry;
        return;
      default:
        if (!TABLES.ignored.pi.includes(event.type) && !event.type.startsWith("summarization_retry"))
          this.unknown("event", event.type);
    }
  }

  protected override flush(): void {
    if (this.#cutShort) this.fail(this.#cutShort);
    this.#cutShort = undefined;
    this.expectResults();
  }

  #call(call: Call): void {
    const kind = classify(call.name, call.input);
    // pi has no subagents of its own, so such a name is an extension's or the application's.
    this.call(call, kind.tool === "agent_task" && call.name !== "subagent" ? {} : kind);
    if (call.name === "subagent")
      this.emit({ type: "subagent.called", callId: call.id, name: kind.targets?.[0] ?? call.name });
  }

  #message({ role, model, content, usage, stopReason, errorMessage }: Message): void {
    if (["user", "system", "toolResult"].includes(role)) return;
    if (role !== "assistant") return this.unknown("message", role);
    // pi may try again, so its last request decides.
    const failed = stopReason === "error" || stopReason === "aborted";
    this.#cutShort = cutShort(stopReason);
    this.recovered();
    if (failed) this.broke(errorMessage ?? "The request to the model failed.");
    if (!failed || usage?.input || usage?.output) this.reading(() => this.#meter(model, usage));
    for (const block of list(content)) {
      if (block.type === "text") this.say("message", block.text);
      else if (block.type === "thinking") this.say("thinking", block.thinking);
      else if (block.type !== "toolCall") this.unknown("content", block.type);
    }
  }

  #meter(model: string | undefined, usage?: PiUsage): void {
    // pi writes 0 for a count that the server did not give, and for the cost of a model that it has no price for.
    const counts = tokens(usage?.input, usage?.output || undefined, usage?.cacheRead, usage?.cacheWrite);
    this.count(model, {
      ...counts,
      ...forAnHour(counts, usage?.cacheWrite1h),
      requests: 1,
      costUSD: (isWhole(counts) && usage?.cost?.total) || undefined,
    });
  }
}

function open(create: (approve: PiApprove) => PiAgent, earlier: object[]): Conversation {
  const agent = create(({ id, name, arguments: input }) => conversation.run!.approve({ id, name, input }));
  const conversation: Conversation = { agent };
  if (earlier.length > 0) {
    if (!agent.state) throw new TypeError("A history needs pi's own Agent, which has state.messages.");
    agent.state.messages = [...agent.state.messages, ...earlier];
  }
  // In the events, a call that the application blocked looks like one that broke.
  const hook = agent.beforeToolCall as Hook | undefined;
  const watched: Hook = async (call, ...rest) => {
    const verdict = await hook?.(call, ...rest);
    if (verdict?.block) conversation.run?.denied.add(call.toolCall.id);
    return verdict;
  };
  if (hook) agent.beforeToolCall = watched;
  return conversation;
}

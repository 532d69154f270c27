/** The OpenAI Agents SDK. */
import type { AgentContext, InputFile, Turn, TurnInput } from "../agent.js";
import type { CallStatus, Usage } from "../events.js";
import { type ConverterOptions, decide, perSession } from "./base.js";
import { agentItems } from "./history.js";
import { callIdOf, OpenAIItems, type RawItem } from "./openai-items.js";
import { beyond, dataUrl, isImage, list, parseArguments, sum, text, tokensWithCache } from "./values.js";

type Details = Record<string, number | undefined>;

interface RunUsage {
  requests?: number;
  inputTokens: number;
  outputTokens: number;
  inputTokensDetails?: Details | Details[];
}

interface ModelResponse {
  usage: RunUsage;
  providerData?: { model?: string };
}

interface RunItem {
  type: string;
  rawItem: RawItem;
  name?: string;
  /** Whose call it is. */
  agent?: { tools?: { name: string; on?: unknown }[] };
}

interface State {
  usage: RunUsage;
  approve(item: RunItem): void;
  reject(item: RunItem, options: { message?: string }): void;
}

interface Result {
  state: State;
  newItems: RunItem[];
  rawResponses: ModelResponse[];
  interruptions?: RunItem[];
  history: unknown[];
  lastAgent: unknown;
  finalOutput: unknown;
  completed?: Promise<void>;
}

type Item = RawItem & Partial<RunItem> & { item: RunItem; data: { type: string; response: ModelResponse } };

/** A run, which an approval spreads over several turns. */
class Run {
  paused: Result | undefined;
  readonly seen = new Set<unknown>();
  readonly denied = new Set<string>();
  readonly handoffs = new Map<string, string>();
  readonly agentTools = new Set<string>();
  counted: Usage = {};
  responses = 0;
}

interface Conversation {
  history: unknown[];
  lastAgent?: unknown;
  run?: Run;
}

const AGENT_FAULT =
  /MaxTurnsExceeded|ModelBehaviorError|ModelRefusalError|InvalidToolInputError|TripwireTriggered/;
const NESTED = "an agent ran as a tool, and its own calls are not in the run";

const conversations = perSession<Conversation>();

/** Takes a run's stream events, its run items, or their raw items. */
export class OpenAIAgents extends OpenAIItems<Item> {
  protected override ended = true; // Its items have no end marker; the run's result is that.
  #run = new Run();

  /**
   * Runs one turn. `start` returns what the SDK's `run` does, streamed or not. Its `input` is the history with
   * this turn's prompt, or the paused run with this turn's answers. After a handoff, `lastAgent` is whom to run.
   */
  static async run(
    input: TurnInput,
    ctx: AgentContext,
    start: (call: { input: never[]; lastAgent?: never; signal: AbortSignal }) => Promise<object>,
    options?: ConverterOptions,
  ): Promise<Turn> {
    const converter = new OpenAIAgents(ctx, options);
    const conversation = conversations(ctx.session, () => ({ history: agentItems(input) }));
    const resumed = input.responses.length > 0 && conversation.run?.paused;
    const run = (conversation.run = converter.#run = resumed ? conversation.run! : converter.#run);
    const given = resumed ? converter.#answer(resumed, input) : [...conversation.history, prompt(input)];
    const call = { input: given as never[], lastAgent: conversation.lastAgent as never, signal: ctx.signal };
    const result = await converter.#take(() => start(call));
    run.paused = result?.interruptions?.length ? result : undefined;
    if (result && !run.paused)
      Object.assign(conversation, { history: result.history, lastAgent: result.lastAgent });
    return converter.end();
  }

  /** Reads a finished or streaming result, for an adapter that keeps the history itself. */
  async convert(result: object): Promise<Turn> {
    await this.#take(() => Promise.resolve(result));
    return this.end();
  }

  protected reduce(item: Item): void {
    if (item.type === "run_item_stream_event") return this.#runItem(item.item);
    if (item.type === "raw_model_stream_event") {
      return item.data.type === "response_done" ? this.#response(item.data.response) : undefined;
    }
    if (item.rawItem) return this.#runItem(item as RunItem);
    if (item.type !== "agent_updated_stream_event") this.#raw(item, /^transfer_to_/.test(item.name));
  }

  protected override returned(id: string, status: CallStatus, output: unknown, code?: number): void {
    const { denied, handoffs, agentTools } = this.#run;
    if (denied.delete(id)) status = "rejected";
    if (handoffs.has(id) && status === "completed") {
      // The new agent takes the conversation over, so what it does next is not nested.
      const name = (output as { assistant?: string } | undefined)?.assistant ?? handoffs.get(id)!;
      this.emit({ type: "subagent.called", callId: id, name });
      this.emit({ type: "subagent.completed", callId: id });
    } else if (agentTools.delete(id)) {
      this.emit({ type: "subagent.completed", callId: id, status, output });
      if (status !== "rejected") this.lose(NESTED);
    }
    handoffs.delete(id);
    super.returned(id, status, output, code);
  }

  protected override flush(): void {
    if (this.#run.agentTools.size > 0) this.lose(NESTED);
  }

  #answer({ state, interruptions }: Result, { responses }: TurnInput): State {
    for (const response of responses) {
      const item = byRequestId(interruptions).get(response.requestId)!;
      const { approved, reason } = decide(response);
      if (approved) state.approve(item);
      else state.reject(item, { message: reason });
      if (!approved) this.#run.denied.add(callIdOf(item.rawItem));
    }
    this.countNothing();
    return state;
  }

  /** The result, unless the run threw. A tripped guardrail or too many turns fail the turn. */
  async #take(start: () => Promise<object>): Promise<Result | undefined> {
    let result: Result | undefined;
    try {
      result = (await start()) as Result;
      if (Symbol.asyncIterator in result)
        for await (const event of result as AsyncIterable<unknown>) this.feed(event);
      await result.completed;
    } catch (error) {
      const { state = result?.state } = (error ?? {}) as { state?: State };
      if (state) this.reading(() => this.#rest(state));
      if (!(error instanceof Error && AGENT_FAULT.test(error.name))) return void this.broke(error);
      if (!result) this.lose("the run threw, and only a streamed one tells what it did until then");
      return void this.fail(`${error.name}: ${error.message}`);
    }
    this.reading(() => this.#finish(result));
    return result;
  }

  #finish(result: Result): void {
    for (const item of result.newItems) this.feed(item);
    for (const response of result.rawResponses.slice(this.#run.responses)) this.#response(response);
    this.#rest(result.state);
    for (const [id, { rawItem: raw, name = raw.name }] of byRequestId(result.interruptions)) {
      const input =
        parseArguments(raw.arguments ?? raw.providerData?.arguments) ?? raw.action ?? raw.operation;
      this.request(id, { id: callIdOf(raw), name, input });
    }
    if (!result.interruptions?.length && typeof result.finalOutput !== "string")
      this.data = result.finalOutput;
  }

  #runItem({ type, rawItem: raw, agent }: RunItem): void {
    // Those that wait are in the result's interruptions.
    if (type === "tool_approval_item" || type === "input_item") return;
    // The result holds the streamed items again, and those of the turns before a pause.
    if (this.#run.seen.has(raw)) return;
    this.#run.seen.add(raw);
    // Only an agent that was made into a tool has `on`.
    const subagent = agent?.tools?.some((tool) => tool.name === raw.name && tool.on);
    this.#raw(raw, type === "handoff_call_item", subagent);
  }

  #raw(raw: RawItem, handoff: boolean, subagent = false): void {
    if (raw.type !== "function_call" || !(handoff || subagent)) return this.item(raw);
    const [id, name] = [callIdOf(raw), text(raw.name)];
    this.call({ id, name, input: parseArguments(raw.arguments) }, { tool: "agent_task" });
    if (handoff) return void this.#run.handoffs.set(id, name.replace(/^transfer_to_/, ""));
    this.#run.agentTools.add(id);
    this.emit({ type: "subagent.called", callId: id, name });
  }

  #response({ usage, providerData }: ModelResponse): void {
    this.#run.responses++;
    this.#tally(providerData?.model, { ...runTokens(usage), requests: 1 });
  }

  /** The run's total also covers nested agents. */
  #rest({ usage }: State): void {
    const rest = beyond({ ...runTokens(usage), requests: usage.requests }, this.#run.counted);
    if (rest) this.#tally(undefined, rest);
  }

  #tally(model: string | undefined, usage: Usage): void {
    this.count(model, usage);
    this.#run.counted = sum(this.#run.counted, usage);
  }
}

/** A request has its call's id, with its position added if that is empty or taken. */
function byRequestId(interruptions?: RunItem[]): Map<string, RunItem> {
  const found = new Map<string, RunItem>();
  for (const item of list(interruptions)) {
    const id = callIdOf(item.rawItem);
    found.set(id && !found.has(id) ? id : `${id || "call"}#${found.size + 1}`, item);
  }
  return found;
}

function runTokens({ inputTokens, outputTokens, inputTokensDetails = [] }: RunUsage): Usage {
  const total = (name: string) =>
    [inputTokensDetails].flat().reduce((all, each) => all + (each[name] ?? 0), 0);
  // The SDK writes 0 for a count that the server did not give.
  return tokensWithCache(
    inputTokens,
    outputTokens || undefined,
    total("cached_tokens"),
    total("cache_write_tokens"),
  );
}

function prompt({ text, files }: TurnInput): object {
  return {
    role: "user",
    content: files.length > 0 ? [{ type: "input_text", text }, ...files.map(filePart)] : text,
  };
}

function filePart(file: InputFile): object {
  if (isImage(file)) return { type: "input_image", image: dataUrl(file) };
  return { type: "input_file", file: dataUrl(file), filename: file.name };
}

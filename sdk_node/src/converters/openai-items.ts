/** The raw items of the OpenAI Agents SDK, as its JavaScript or its Python spells them. */
import type { CallStatus } from "../events.js";
import { Converter } from "./base.js";
import { REFUSED } from "./errors.js";
import { list, parseArguments, parseOutput, text } from "./values.js";

interface Content {
  type: string;
  text: string;
  refusal: string;
}

export interface RawItem {
  type?: string;
  role?: string;
  id?: string;
  callId?: string;
  call_id?: string;
  name: string;
  status?: string;
  arguments?: string;
  output?: unknown;
  content?: Content[];
  rawContent?: Content[];
  summary?: Content[];
  action?: { commands: string[] };
  operation?: { type: string; path: string };
  providerData?: {
    name?: string;
    arguments?: string;
    error?: unknown;
    action?: { url?: string; query?: string };
  };
}

type ShellOutput = { outcome: { exitCode?: number | null; exit_code?: number } }[];

// The SDK marks neither a tool's failure nor a denial, except by the text that it gives the model.
const FAILED = /^(An error occurred while (running the tool|parsing tool)|Tool '.*' timed out after )/;
const REJECTED = /^(Tool execution was not approved\.|Multiple handoffs detected, ignoring this one\.)$/;

export function callIdOf(raw: RawItem): string {
  return text(raw.callId ?? raw.call_id ?? raw.id);
}

export abstract class OpenAIItems<Item> extends Converter<Item> {
  protected override readonly resultsInOrder = true;

  protected item(raw: RawItem): void {
    const { name, action, operation } = raw;
    switch (raw.type ?? (raw.role && "message")) {
      case "message":
        return this.#message(raw);
      case "reasoning": {
        const parts =
          [raw.rawContent, raw.content, raw.summary].map(list).find((parts) => parts.length > 0) ?? [];
        return this.say("thinking", parts.map((part) => text(part.text)).join("\n"));
      }
      case "function_call":
        return this.call({ id: callIdOf(raw), name, input: parseArguments(raw.arguments) });
      case "function_call_result":
      case "function_call_output":
      case "apply_patch_call_output":
        return this.#output(raw);
      case "shell_call":
        return this.call(
          { id: callIdOf(raw), name: "shell", input: action },
          { tool: "shell", targets: action!.commands },
        );
      case "shell_call_output": {
        // A command that timed out has no exit code.
        const codes = list(raw.output as ShellOutput).map(
          ({ outcome }) => outcome.exitCode ?? outcome.exit_code,
        );
        const failed = codes.findIndex((code) => code !== 0);
        return this.returned(
          callIdOf(raw),
          failed < 0 ? "completed" : "failed",
          raw.output,
          failed < 0 ? 0 : codes[failed],
        );
      }
      case "apply_patch_call": {
        const tool = operation!.type === "create_file" ? "file_write" : "file_edit";
        return this.call(
          { id: callIdOf(raw), name: "apply_patch", input: operation },
          { tool, targets: [operation!.path] },
        );
      }
      case "hosted_tool_call":
        return this.#hosted(raw);
      case "compaction":
        return this.emit({ type: "compaction" });
      default:
        this.unknown("item", raw.type);
    }
  }

  protected returned(id: string, status: CallStatus, output: unknown, code?: number): void {
    this.result(id, status, output, { code });
  }

  #message({ content, status }: RawItem): void {
    const parts = list(content);
    this.say("message", parts.map((part) => this.#text(part)).join(""));
    if (parts.some(({ type }) => type === "refusal")) this.emit({ type: "error", message: REFUSED });
    if (status === "incomplete") this.fail("the model's reply is incomplete");
  }

  #text(part: Content): string {
    if (part.type === "output_text") return text(part.text);
    if (part.type === "refusal") return text(part.refusal);
    this.unknown("content", part.type);
    return "";
  }

  #output(raw: RawItem): void {
    const output = parseOutput(raw.output);
    const said = typeof output === "string" ? output : "";
    const id = callIdOf(raw);
    const failed = FAILED.test(said) || raw.status === "failed" || raw.status === "incomplete";
    this.returned(
      id,
      this.denied.has(id) || REJECTED.test(said) ? "rejected" : failed ? "failed" : "completed",
      output,
    );
  }

  /** A tool that OpenAI runs: one item is both the call and its result. */
  #hosted(raw: RawItem): void {
    const { name, status = "completed", providerData: more = {} } = raw;
    if (["mcp_list_tools", "mcp_approval_request", "mcp_approval_response"].includes(name)) return;
    const id = callIdOf(raw);
    const { url, query } = more.action ?? {};
    if (name === "web_search_call") {
      const targets = [url ?? query ?? []].flat();
      this.call(
        { id, name: "web_search", input: more.action },
        { tool: url ? "web_fetch" : "web_search", targets },
      );
    } else {
      const own = name === "mcp_call" ? text(more.name) : text(name).replace(/_call$/, "");
      this.call({ id, name: own, input: parseArguments(raw.arguments ?? more.arguments) });
    }
    if (!["completed", "failed", "incomplete"].includes(status)) return;
    this.returned(
      id,
      more.error || status !== "completed" ? "failed" : "completed",
      more.error ?? parseOutput(raw.output),
    );
  }
}

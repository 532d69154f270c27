/** Reading the values inside a framework's items, which may be anything. */
import type { InputFile } from "../agent.js";
import type { Usage } from "../events.js";
import { parseJson } from "../json.js";

export function text(value: unknown): string {
  if (typeof value === "string") return value;
  throw new TypeError(`expected text, got ${value === null ? "null" : typeof value}`);
}

/** Nothing counts as an empty list. */
export function list<T>(value: readonly T[] | null | undefined): readonly T[] {
  if (Array.isArray(value ?? [])) return value ?? [];
  throw new TypeError(`expected a list, got ${typeof value}`);
}

/** A call's input. Arguments that are not JSON stay as the text that the model wrote. */
export function parseArguments(value: unknown): unknown {
  if (typeof value !== "string") return value;
  try {
    return parseJson(value || "{}");
  } catch {
    return value;
  }
}

/** A tool's output. Frameworks wrap it in text blocks and turn an object into JSON text, which this undoes. */
export function parseOutput(value: unknown): unknown {
  const blocks: unknown[] = [value].flat();
  const plain =
    blocks.length > 0 && blocks.every(isTextBlock) ? blocks.map(({ text }) => text).join("\n") : value;
  return typeof plain === "string" && /^[{[]/.test(plain) ? parseArguments(plain) : plain;
}

function isTextBlock(block: unknown): block is { text: string } {
  const { type, text } = (block ?? {}) as Record<string, unknown>;
  return (type === "text" || type === "input_text") && typeof text === "string";
}

/** Splits a reply into its leading `<think>` blocks and the rest. A block with no end takes it all. */
export function splitThinking(said: string): [thought: string, reply: string] {
  // Some chat templates put the opening tag in the prompt, so that the reply has only the closing one.
  const end = said.search(/^<\/think>$/m);
  if (end >= 0 && !said.slice(0, end).includes("<think>")) said = `<think>${said}`;
  const blocks = [...said.matchAll(/\s*<think>(.*?)(?:<\/think>\s*|$)/gsy)];
  const thoughts = blocks.map(([, thought]) => thought!.trim()).filter(Boolean);
  return [thoughts.join("\n"), said.slice(blocks.reduce((all, [block]) => all + block.length, 0))];
}

export function messageOf(error: unknown): string {
  const message = (error as { message?: unknown } | null | undefined)?.message ?? error;
  return typeof message === "string" ? message : (JSON.stringify(message) ?? "no reason given");
}

type Count = number | null | undefined;

/** Disjoint counts, without what is unknown. No request is empty, so an input of zero is unknown. */
export function tokens(input: Count, output: Count, cacheRead?: Count, cacheWrite?: Count): Usage {
  const counts =
    input == null || !(input || cacheRead || cacheWrite)
      ? { outputTokens: output || undefined }
      : {
          inputTokens: input,
          outputTokens: output,
          cacheReadTokens: cacheRead,
          cacheWriteTokens: cacheWrite,
        };
  const given = Object.entries(counts).filter(([, count]) => count != null);
  if (given.every(([, count]) => Number.isSafeInteger(count) && count! >= 0))
    return Object.fromEntries(given);
  throw new RangeError("a token count is not a whole number");
}

/** The part of `cacheWriteTokens` that is kept for an hour, and costs more. */
export function forAnHour({ cacheWriteTokens = 0 }: Usage, count: Count): Usage {
  return count && cacheWriteTokens ? { cacheWrite1hTokens: Math.min(count, cacheWriteTokens) } : {};
}

export function isWhole({ inputTokens, outputTokens }: Usage): boolean {
  return inputTokens !== undefined && outputTokens !== undefined;
}

/** Makes a usage from an input count that includes the cached tokens. */
export function tokensWithCache(input: Count, output: Count, cacheRead?: Count, cacheWrite?: Count): Usage {
  const counts = tokens(input, output, cacheRead, cacheWrite);
  if (counts.inputTokens) counts.inputTokens = Math.max(input! - (cacheRead ?? 0) - (cacheWrite ?? 0), 0);
  return counts;
}

const COUNTS = [
  "inputTokens",
  "outputTokens",
  "cacheReadTokens",
  "cacheWriteTokens",
  "cacheWrite1hTokens",
  "requests",
] as const;

/** What a running total holds beyond the part that is already counted, or nothing if that is all of it. */
export function beyond(total: Usage, counted: Usage = {}): Usage | undefined {
  const names = COUNTS.filter((name) => total[name] !== undefined);
  const rest = names.map((name) => [name, Math.max(total[name]! - (counted[name] ?? 0), 0)] as const);
  return rest.some(([, count]) => count > 0) ? Object.fromEntries(rest) : undefined;
}

export function sum(...parts: (Usage | undefined)[]): Usage {
  return Object.fromEntries(
    COUNTS.map((name) => [name, parts.reduce((all, part) => all + (part?.[name] ?? 0), 0)]),
  );
}

export function isImage(file: InputFile): boolean {
  return file.mimeType.startsWith("image/");
}

/** Refuses files other than images. Dropping one would grade the agent on a question that it never got. */
export function onlyImages(files: InputFile[], agent: string): InputFile[] {
  const other = files.find((file) => !isImage(file));
  if (!other) return files;
  throw new TypeError(
    `${agent} takes only images, and ${other.name} is ${other.mimeType}. Put its text in the prompt.`,
  );
}

export function base64(file: InputFile): string {
  return Buffer.from(file.data).toString("base64");
}

export function dataUrl(file: InputFile): string {
  return `data:${file.mimeType};base64,${base64(file)}`;
}

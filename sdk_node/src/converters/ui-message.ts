/** The messages that a `useChat` page keeps, and sends back whole with each request. */
import { randomUUID } from "node:crypto";
import type { TurnInput } from "../agent.js";
import type { Part } from "./ai-parts.js";
import type { Decision } from "./base.js";
import { dataUrl } from "./values.js";

export interface Chunk extends Part {
  errorText: string;
  dynamic?: boolean;
  transient?: boolean;
  providerMetadata?: unknown;
  toolMetadata?: unknown;
  title?: string;
  citations?: unknown;
  signature?: string;
  approvalDescriptor?: unknown;
  inputSchemaInput?: unknown;
  messageId?: string;
  messageMetadata?: unknown;
}

interface UiPart {
  [field: string]: unknown;
  type: string;
  text?: string;
  approval?: { [field: string]: unknown; id: string };
}

const KEPT_WHOLE = ["file", "reasoning-file", "source-url", "source-document", "custom", "steering-message"];

/** One message, built from chunks. Only its public fields are sent. */
export class UiMessage {
  id: string = randomUUID();
  metadata: unknown;
  readonly #texts = new Map<string, UiPart>();

  constructor(
    readonly role: "system" | "user" | "assistant",
    readonly parts: UiPart[] = [],
  ) {}

  static from({ text, files }: TurnInput): UiMessage {
    const attached = files.map((file) => ({
      type: "file",
      mediaType: file.mimeType,
      filename: file.name,
      url: dataUrl(file),
    }));
    return new UiMessage("user", [...attached, { type: "text", text }]);
  }

  add(chunk: Chunk): void {
    const { type, messageId, messageMetadata } = chunk;
    if (type === "start" && messageId) this.id = messageId;
    if (messageMetadata != null) this.metadata = merged(this.metadata, messageMetadata);
    if (/^(text|reasoning)-(start|delta|end)$/.test(type)) this.#text(chunk);
    else if (type.startsWith("tool-")) this.#tool(chunk);
    else if (type.startsWith("data-")) this.#data(chunk);
    else if (type === "start-step") this.parts.push({ type: "step-start" });
    else if (type === "reset-step")
      this.parts.length = this.parts.findLastIndex((part) => part.type === "step-start") + 1;
    else if (KEPT_WHOLE.includes(type)) this.parts.push({ ...chunk });
  }

  /** `final` is for a denial that the server will not be asked to carry out. */
  decide(approvalId: string, decision: Decision, final = false): void {
    const part = this.parts.findLast(({ approval }) => approval?.id === approvalId);
    const approval = { ...part?.approval, ...decision };
    update(part, { state: final ? "output-denied" : "approval-responded", approval });
  }

  #text({ type, id, delta = "", providerMetadata, citations }: Chunk): void {
    const [kind, phase] = type.split("-") as [string, string];
    const key = `${kind} ${id}`;
    if (phase === "start" || !this.#texts.has(key)) {
      this.parts.push(kind === "reasoning" ? { type: kind, id, text: "" } : { type: kind, text: "" });
      this.#texts.set(key, this.parts.at(-1)!);
    }
    const part = this.#texts.get(key)!;
    update(part, {
      text: part.text + delta,
      state: phase === "end" ? "done" : "streaming",
      providerMetadata,
      citations,
    });
  }

  #tool(chunk: Chunk): void {
    const { type, toolCallId, toolName, input, output, errorText, approvalId: id, reason } = chunk;
    const { providerExecuted, providerMetadata, toolMetadata, title, preliminary } = chunk;
    if (type === "tool-approval-response") return this.decide(id, { approved: !!chunk.approved, reason });
    if (type === "tool-input-available" || type === "tool-input-error") {
      const named = chunk.dynamic ? { type: "dynamic-tool", toolName } : { type: `tool-${toolName}` };
      this.parts.push({
        ...named,
        toolCallId,
        state: "input-available",
        input,
        callProviderMetadata: type === "tool-input-error" ? undefined : providerMetadata,
      });
    }
    const part = this.parts.findLast((part) => part.toolCallId === toolCallId);
    update(part, { providerExecuted, toolMetadata, title });
    if (type === "tool-approval-request") {
      const { approvalDescriptor: descriptor, inputSchemaInput, isAutomatic, signature } = chunk;
      const approval = { id, descriptor, inputSchemaInput, requestReason: reason, isAutomatic, signature };
      update(part, { state: "approval-requested", approval });
    } else if (type === "tool-input-error" || type.startsWith("tool-output-")) {
      const state = type.replace(/^tool-\w+/, "output");
      if (part) Object.assign(part, { state, output, errorText, preliminary });
      update(part, { resultProviderMetadata: providerMetadata });
    }
  }

  #data(chunk: Chunk): void {
    if (chunk.transient) return;
    const same =
      chunk.id == null
        ? undefined
        : this.parts.find(({ type, id }) => type === chunk.type && id === chunk.id);
    if (same) Object.assign(same, chunk);
    else this.parts.push({ ...chunk });
  }
}

function update(part: UiPart | undefined, fields: object): void {
  if (part)
    Object.assign(
      part,
      Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)),
    );
}

function merged(old: unknown, added: unknown): unknown {
  if (!isRecord(old) || !isRecord(added)) return added;
  return {
    ...old,
    ...Object.fromEntries(Object.entries(added).map(([key, value]) => [key, merged(old[key], value)])),
  };
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

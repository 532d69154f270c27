import { isInteger, parse, stringify } from "lossless-json";

// Node's own JSON is many times faster, so the exact library only gets what may need it.
const LONG_NUMBER = /\d{16}/;

// JSON.stringify escapes a surrogate only when it is alone.
const BACKSLASH_OR_SURROGATE = /\\\\|\\ud[89a-f][0-9a-f]{2}/g;

/** Like `JSON.parse`, but an integer that a number would round becomes a `bigint`. */
export function parseJson(text: string): unknown {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  return parse(text, null, {
    parseNumber: (digits) =>
      isInteger(digits) && !Number.isSafeInteger(Number(digits)) ? BigInt(digits) : Number(digits),
    onDuplicateKey: ({ newValue }) => newValue,
  });
}

/** Like `JSON.stringify`, but it writes a `bigint`, repairs broken Unicode, and gives "" for `undefined`. */
export function stringifyJson(value: unknown): string {
  const text = stringifyExactly(value) ?? "";
  if (!text.includes("\\ud")) return text;
  return text.replace(BACKSLASH_OR_SURROGATE, (escape) => (escape === "\\\\" ? escape : "\ufffd"));
}

function stringifyExactly(value: unknown): string | undefined {
  try {
    return JSON.stringify(value);
  } catch (error) {
    if (error instanceof TypeError && error.message.includes("BigInt")) return stringify(value);
    throw error;
  }
}

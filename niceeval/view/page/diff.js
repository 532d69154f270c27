// What the agent changed, file by file.

import { h } from "./dom.js";
import { fold, list } from "./widgets.js";

const OPEN_FILES = 10;

/** @param {FileChange[]} changes */
export function diff(changes) {
  return list("div.stack", changes, ({ path, change, patch }, index) => {
    const summary = [h("span.name", path), h(`span.tag.${change}`, change)];
    return fold(
      "details.card.file",
      summary,
      () => list("div.patch", rows(patch), row, 500),
      index < OPEN_FILES,
    );
  });
}

/** @typedef {{ kind: string, text: string, before?: number, after?: number }} Row */

/**
 * @param {string} patch
 * @returns {Row[]}
 */
function rows(patch) {
  const lines = patch.replace(/\n$/, "").split("\n");
  const first = lines.findIndex((text) => text.startsWith("@@"));
  if (first < 0) return lines.map((text) => ({ kind: "hunk", text: text || "No lines changed." }));
  const code = lines.slice(first).filter((text) => /^[-+ ]/.test(text));
  // Where line endings are mixed, they may be all that changed.
  const ending = code.every((text) => text.endsWith("\r")) ? "" : " ␍";
  let [before, after] = [0, 0];
  return lines.slice(first).map((whole) => {
    const text = whole.replace(/\r$/, ending);
    if (text[0] === "+") return { kind: "added", text, after: after++ };
    if (text[0] === "-") return { kind: "deleted", text, before: before++ };
    if (text[0] === " ") return { kind: "same", text, before: before++, after: after++ };
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    return { kind: "hunk", text };
  });
}

/** @param {Row} row */
function row({ kind, text, before, after }) {
  return h(`div.line.${kind}`, h("span.number", before), h("span.number", after), h("code", text));
}

// An eval's source, with each assertion marked on the line that made it.

import { statusOf, WORST_FIRST } from "./assertions.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { icon, tone } from "./status.js";

const MAX_INDENT = 16;
const KEYWORDS =
  "and as assert async await class def elif else except finally for from if import in is lambda not or " +
  "raise return try while with yield";
const PYTHON = new RegExp(
  [
    /(?<comment>#.*)/.source,
    /(?<string>"""[^]*?"""|'''[^]*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')/.source,
    /(?<literal>\b(?:\d[\d_.]*|True|False|None)\b)/.source,
    `(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b|^@\\w+)`,
  ].join("|"),
  "gm",
);

/**
 * @param {string} text
 * @returns {Child[][]} The nodes of each line.
 */
function highlight(text) {
  /** @type {Child[][]} */
  const lines = [[]];
  const add = (/** @type {string} */ piece, kind = "") =>
    piece.split("\n").forEach((part, index) => {
      if (index) lines.push([]);
      lines[lines.length - 1].push(kind ? h(`span.${kind}`, part) : part);
    });
  let at = 0;
  for (const found of text.matchAll(PYTHON)) {
    add(text.slice(at, found.index));
    add(
      found[0],
      Object.keys(found.groups ?? {}).find((kind) => found.groups?.[kind]),
    );
    at = found.index + found[0].length;
  }
  add(text.slice(at));
  return lines;
}

/**
 * The top-level statements that hold the eval or an assertion. The rest is a click away.
 * @param {string} path
 * @param {Source} source
 * @param {Maybe<number>} start The eval's line, if it is in this file.
 * @param {Assertion[]} assertions
 */
function sourceFile(path, source, start, assertions = []) {
  const text = source.text.replace(/\r\n?/g, "\n").trimEnd();
  const lines = highlight(text);
  const indents = text.split("\n").map((each) => Math.min(each.search(/[^ ]|$/), MAX_INDENT));
  const marks = Map.groupBy(assertions, (each) => Number(each.location?.slice(path.length + 1)));
  const wanted = [start ?? 0, ...marks.keys()];
  const blocks = source.blocks.filter(([from, to]) => wanted.some((line) => from <= line && line <= to));
  /** @type {(from: number, to: number) => Node[]} */
  const range = (from, to) =>
    lines
      .slice(from - 1, to)
      .map((nodes, index) =>
        line(from + index, indents[from + index - 1], nodes, marks.get(from + index) ?? []),
      );
  /** @type {(from: number, to: number) => Child} */
  const gap = (from, to) => {
    const onclick = () => button.replaceWith(h("div", range(from, to)));
    const button = h("button.gap", { onclick }, `Show ${count(to - from + 1, "line")}`);
    return from <= to && button;
  };
  const body = blocks.map(([from, to], index) => [
    gap((blocks[index - 1]?.[1] ?? 0) + 1, from - 1),
    range(from, to),
  ]);
  const last = blocks.at(-1);
  return h(
    "figure.card.source",
    h("figcaption", path),
    last ? [body, gap(last[1] + 1, lines.length)] : range(1, lines.length),
  );
}

/**
 * @param {number} number
 * @param {number} indent
 * @param {Child[]} nodes
 * @param {Assertion[]} marks
 */
function line(number, indent, nodes, marks) {
  const status = WORST_FIRST.find((each) => marks.some((mark) => statusOf(mark) === each));
  return h(
    status ? `div.marked.${tone(status)}` : "div",
    { "data-line": number, "--indent": indent },
    h("div.line", h("span.mark", status && icon(status)), h("span.number", number), h("code", nodes)),
    marks
      .filter((mark) => statusOf(mark) !== "passed")
      .slice(0, 3)
      .map(annotation),
  );
}

/** @param {Assertion} mark */
function annotation(mark) {
  const values = Object.entries({ expected: mark.expected, actual: mark.actual }).filter(([, text]) => text);
  const text = mark.detail?.split("\n", 1)[0] ?? values.map((each) => each.join(" ")).join(", ");
  return h(
    `div.annotation.${tone(statusOf(mark))}`,
    h("span.state", statusOf(mark), mark.severity === "soft" && " (soft)"),
    h("span", text),
  );
}

/**
 * Every stored file that holds the eval or one of its assertions.
 * @param {Sources} sources
 * @param {Maybe<EvalInfo>} info
 * @param {Assertion[]} assertions
 */
export function markedSources({ files }, info, assertions) {
  const byFile = Map.groupBy(assertions, (each) => each.location?.replace(/:\d+$/, "") ?? "");
  return [...new Set([info?.file ?? "", ...byFile.keys()])]
    .filter((path) => Object.hasOwn(files, path))
    .map((path) => sourceFile(path, files[path], path === info?.file ? info.line : null, byFile.get(path)));
}

// An eval's source, with each assertion and error marked on the line that made it.

import { grade, statusOf, WORST_FIRST } from "./assertions.js";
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

/** @typedef {{ path: string, line: number, status: string, soft?: boolean, text: string }} Mark */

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
 * A file's number of lines, and a function that draws some of them.
 * @param {Source} source
 * @param {Mark[]} marks
 */
function linesOf(source, marks) {
  const text = source.text.replace(/\r\n?/g, "\n").trimEnd();
  const lines = highlight(text);
  const indents = text.split("\n").map((each) => Math.min(each.search(/[^ ]|$/), MAX_INDENT));
  const byLine = Map.groupBy(marks, (each) => each.line);
  /** @type {(from: number, to: number) => Node[]} */
  const range = (from, to) =>
    lines
      .slice(from - 1, to)
      .map((nodes, index) =>
        line(from + index, indents[from + index - 1], nodes, byLine.get(from + index) ?? []),
      );
  return { length: lines.length, range };
}

/**
 * The top-level statements that hold the eval or a mark. The rest is a click away.
 * @param {string} path
 * @param {Source} source
 * @param {Maybe<number>} start The eval's line, if it is in this file.
 * @param {Mark[]} marks
 */
function sourceFile(path, source, start, marks = []) {
  const { length, range } = linesOf(source, marks);
  const wanted = [start ?? 0, ...marks.map((each) => each.line)];
  const blocks = source.blocks.filter(([from, to]) => wanted.some((line) => from <= line && line <= to));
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
    last ? [body, gap(last[1] + 1, length)] : range(1, length),
  );
}

/**
 * @param {number} number
 * @param {number} indent
 * @param {Child[]} nodes
 * @param {Mark[]} marks
 */
function line(number, indent, nodes, marks) {
  const status = ["errored", ...WORST_FIRST].find((each) => marks.some((mark) => mark.status === each));
  return h(
    status ? `div.marked.${tone(status)}` : "div",
    { "data-line": number, "--indent": indent },
    h("div.line", h("span.mark", status && icon(status)), h("span.number", number), h("code", nodes)),
    marks
      .filter((mark) => mark.status !== "passed" && mark.text)
      .slice(0, 3)
      .map(annotation),
  );
}

/** @param {Mark} mark */
function annotation({ status, soft, text }) {
  return h(`div.annotation.${tone(status)}`, h("span.state", status, soft && " (soft)"), h("span", text));
}

/**
 * @param {Maybe<string>[]} locations Each is `file:line`.
 * @param {Omit<Mark, "path" | "line">} mark
 * @returns {Mark[]}
 */
function marksAt(locations, mark) {
  return locations.flatMap((location) => {
    const found = /^(.*):(\d+)$/s.exec(location ?? "");
    return found ? [{ ...mark, path: found[1], line: Number(found[2]) }] : [];
  });
}

/**
 * The marks of a try's error and assertions. One that a helper made is also marked on the eval's line.
 * @param {AttemptResult} result
 */
export function marksOf({ error, errorLocations = [], assertions }) {
  const own = assertions.flatMap((each) => {
    const values = Object.entries({ expected: each.expected, actual: each.actual }).filter(
      ([, text]) => text,
    );
    const found = each.detail ? [each.detail.split("\n", 1)[0]] : values.map((pair) => pair.join(" "));
    const text = [...grade(each), ...found].join(", ") || each.name;
    return marksAt([each.calledFrom, each.location], {
      status: statusOf(each),
      soft: each.severity === "soft",
      text,
    });
  });
  return [...marksAt(errorLocations, { status: "errored", text: error?.split("\n", 1)[0] ?? "" }), ...own];
}

/**
 * One marked line, with the line before it. Null if its file was not stored.
 * @param {Sources} sources
 * @param {Maybe<string>} location
 * @param {string} status
 */
export function sourceLine({ files }, location, status) {
  const [mark] = marksAt([location], { status, text: "" });
  if (!mark || !Object.hasOwn(files, mark.path)) return null;
  const lines = linesOf(files[mark.path], [mark]).range(Math.max(mark.line - 1, 1), mark.line);
  return h("figure.card.source", h("figcaption", mark.path), lines);
}

/**
 * Every stored file that holds the eval or a mark.
 * @param {Sources} sources
 * @param {Maybe<EvalInfo>} info
 * @param {Mark[]} marks
 */
export function markedSources({ files }, info, marks) {
  const byFile = Map.groupBy(marks, (each) => each.path);
  return [...new Set([info?.file ?? "", ...byFile.keys()])]
    .filter((path) => Object.hasOwn(files, path))
    .map((path) => sourceFile(path, files[path], path === info?.file ? info.line : null, byFile.get(path)));
}

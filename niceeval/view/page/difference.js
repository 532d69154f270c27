// The verdict of a comparison, and the paired difference in each figure.

import { h } from "./dom.js";
import { cost, count, duration, number, percent, points, tokens, UNKNOWN } from "./format.js";
import { badge, notice, tone } from "./status.js";
import { table } from "./widgets.js";

/** @type {Record<string, string>} */
const STATUSES = {
  better: "passed",
  within_margin: "passed",
  worse: "failed",
  incomplete: "errored",
  too_little_data: "unavailable",
};

const COLUMNS = ["A", "B", "B − A", "95% interval"];

/** @typedef {[name: string, change: Maybe<Change>, spell: (value: number) => string]} Figure */

/** @param {Comparison} comparison */
export function difference(comparison) {
  const status = STATUSES[comparison.verdict] ?? "skipped";
  const units = new Map(Object.entries(comparison.metricUnits));
  /** @type {(prefix: string, changes: Record<string, Change>) => Figure[]} */
  const each = (prefix, changes) =>
    Object.entries(changes).map(([name, change]) => [
      `${prefix}: ${name}${units.has(name) ? ` (${units.get(name)})` : ""}`,
      change,
      number,
    ]);
  /** @type {Figure[]} */
  const figures = [
    ["Mean time", comparison.durationMs, duration],
    ["Mean tokens", comparison.tokens, tokens],
    ["Mean cost", comparison.costUSD, cost],
    ...each("Score", comparison.softScores),
    ...each("Metric", comparison.metrics),
  ];
  if (comparison.score) figures.splice(3, 0, ["Score", comparison.score, number]);
  if (comparison.userCostUSD)
    figures.splice(3, 0, ["Simulated user's mean cost", comparison.userCostUSD, cost]);
  const headings = [h("th", "Figure"), COLUMNS.map((text) => h("th.figure", text))];
  return h(
    "div.split",
    h(
      `section.card.panel.verdict.${tone(status)}`,
      { "aria-label": "Verdict" },
      h("div.title", h("h2.minor", "Pass rate"), badge(status, comparison.verdict.replaceAll("_", " "))),
      comparison.passRate && passRate(comparison.passRate),
      h("p", comparison.conclusion),
      comparison.notes.length > 0 && notice("note", comparison.notes.join("\n")),
    ),
    table("table.changes.stacked", headings, figures, (figure) => row(figure, comparison.pairs)),
  );
}

/** @param {Change} change */
function passRate({ a, b, difference, interval }) {
  const along = (/** @type {number} */ value) => (value + 1) / 2;
  return [
    h(
      "div.headline",
      h("strong", `${points(difference)} points`),
      h("span.aside", `A ${percent(a)}, B ${percent(b)}`),
    ),
    interval &&
      h(
        "div",
        h("div.interval.centred", {
          "--low": along(interval.low),
          "--high": along(interval.high),
          "--at": along(difference),
        }),
        h(
          "div.ticks",
          h("span", "B worse"),
          h("span", `95% interval: ${points(interval.low)} to ${points(interval.high)}`),
          h("span", "B better"),
        ),
      ),
  ];
}

/**
 * @param {Figure} figure
 * @param {number} pairs
 */
function row([name, change, spell], pairs) {
  const signed = (/** @type {number} */ value) =>
    (value < 0 ? "−" : value > 0 ? "+" : "") + spell(Math.abs(value));
  const partial = change && change.evals < pairs && h("div.aside", `on ${count(change.evals, "eval")}`);
  const { low, high } = change?.interval ?? {};
  return h(
    "tr",
    h("th", { scope: "row" }, name, partial),
    change
      ? [
          [spell(change.a), spell(change.b), h("strong", signed(change.difference))].map((text, at) =>
            h("td.figure", { "data-label": COLUMNS[at] }, text),
          ),
          h(
            "td.figure.aside.range",
            { "data-label": COLUMNS[3] },
            low === undefined || high === undefined ? UNKNOWN : `${signed(low)} to\u00a0${signed(high)}`,
          ),
        ]
      : h("td.figure.aside", { colspan: 4 }, "not known on both sides"),
  );
}

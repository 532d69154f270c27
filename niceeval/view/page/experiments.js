// Experiments side by side.

import { h } from "./dom.js";
import { atLeast, cost, count, duration, number, percent, range, tokens, UNKNOWN } from "./format.js";
import { changing, currentRoute, link } from "./route.js";
import { colour, marked, named, runLabel } from "./sides.js";
import { badge, icon, tone } from "./status.js";
import { fold, table } from "./widgets.js";

/** @type {Map<string, (statistics: BriefStatistics) => Maybe<number>>} The best comes first, and the unknown last. */
const ORDERS = new Map([
  ["rate", ({ passRate }) => passRate && -passRate],
  ["time", (each) => each.medianDurationMs],
  ["tokens", (each) => each.tokens.value],
  ["cost", (each) => each.costUSD.value],
]);

/**
 * A figure, with a smaller line below it.
 * @param {string} label What a narrow screen shows in place of the column's heading.
 * @param {string} figure
 * @param {(string | false)[]} notes
 */
function figureCell(label, figure, ...notes) {
  return h(
    "td.figure",
    { "data-label": label },
    h(figure === UNKNOWN ? "div.aside" : "div", figure),
    notes.map((note) => note && !note.includes(UNKNOWN) && h("div.aside", note)),
  );
}

/** @param {Mean} mean */
function coverage({ covers, of }) {
  return covers > 0 && covers < of && `from ${number(covers)} of ${number(of)}`;
}

/** @param {Totals} totals */
export function outcomeCounts(totals) {
  const { passed, failed, errored, skipped, unstarted } = totals;
  return h(
    "span.counts",
    Object.entries({ passed, failed, errored, skipped, "no result": unstarted }).map(([outcome, size]) => {
      const title = `${number(size)} ${outcome.replace("no ", "with no ")}`;
      return size > 0 && h(`span.state.${tone(outcome)}`, { title }, icon(outcome), number(size));
    }),
  );
}

/** @param {Totals} totals */
export function totalCost({ estimatedCostUSD, costCovers, passed, failed, errored, skipped, lost }) {
  return atLeast(cost(estimatedCostUSD), !lost && costCovers === passed + failed + errored + skipped);
}

/** @param {Experiment} summary */
function verdict({ gaps, shortfalls, requiredPassRate }) {
  const [status, text] = gaps.length
    ? ["errored", "no verdict"]
    : shortfalls.length
      ? ["failed", "failed"]
      : ["passed", "passed"];
  const needs = shortfalls.find((each) => !each.startsWith("the pass rate"));
  return [badge(status, text), h("div.aside", gaps[0] ?? needs ?? `needs ${percent(requiredPassRate)}`)];
}

/**
 * @param {Maybe<number>} passRate
 * @param {Maybe<Interval>} interval
 * @param {number} series
 */
export function rateWithInterval(passRate, interval, series) {
  if (passRate == null || !interval) return h("span.aside", UNKNOWN);
  return h(
    "div.rate",
    h("strong", percent(passRate)),
    h(
      "div",
      h(`div.interval.${colour(series)}`, {
        "--low": interval.low,
        "--high": interval.high,
        "--at": passRate,
      }),
      h("div.aside", range(interval)),
    ),
  );
}

/**
 * @param {Column[]} columns
 * @param {boolean} mixed Whether they come from several runs.
 */
export function experimentTable(columns, mixed) {
  const sort = currentRoute().query.get("sort") ?? "";
  /** @type {(selector: string, key: string, text: string) => Child} */
  const sorter = (selector, key, text) =>
    h(
      selector,
      { "aria-sort": key === sort && (key === "rate" ? "descending" : "ascending") },
      h("a", { ...changing({ sort: key === sort ? "" : key }), "data-focus": key, title: "Sort" }, text),
    );
  const rank = (/** @type {Column} */ { summary }) =>
    ORDERS.get(sort)?.(summary.statistics) ?? Number.MAX_VALUE;
  const sorted = columns.toSorted((a, b) => rank(a) - rank(b));
  const headings = [
    h("th", "Experiment"),
    sorter("th", "rate", "Pass rate, 95% interval"),
    h("th", "Attempts"),
    sorter("th.figure", "time", "Median time"),
    sorter("th.figure", "tokens", "Mean tokens"),
    sorter("th.figure", "cost", "Mean cost"),
    h("th", "Verdict"),
  ];
  return table("table.experiments.stacked", headings, sorted, (column) => {
    const { summary } = column;
    const { statistics } = summary;
    return h(
      "tr",
      h(
        "th",
        { scope: "row", title: summary.description || null },
        named(column),
        h("div.aside", [summary.agent, summary.model].filter(Boolean).join(" · ")),
        mixed && h("a.aside", { href: link("", { run: column.run }) }, runLabel(column.content)),
      ),
      h(
        "td.wide",
        rateWithInterval(statistics.passRate, statistics.interval, column.series),
        marked(summary.mark),
      ),
      h(
        "td",
        { "data-label": "Attempts" },
        outcomeCounts(summary),
        h("div.aside", count(column.cells.length, "eval"), summary.runs > 1 && ` × ${summary.runs}`),
        summary.earlyExit && h("div.aside", "early exit"),
        statistics.reused > 0 && h("div.aside", `${number(statistics.reused)} reused`),
      ),
      figureCell(
        "Median time",
        duration(statistics.medianDurationMs),
        coverage(statistics.durationMs),
        `p95 ${duration(statistics.p95DurationMs)}`,
      ),
      figureCell(
        "Mean tokens",
        tokens(statistics.tokens.value),
        coverage(statistics.tokens),
        `${atLeast(tokens(summary.totalTokens), !summary.lost && summary.usageCovers === summary.finished)} in all`,
      ),
      figureCell(
        "Mean cost",
        cost(statistics.costUSD.value),
        coverage(statistics.costUSD),
        `${totalCost(summary)} in all`,
      ),
      h("td", { "data-label": "Verdict" }, verdict(summary)),
    );
  });
}

/**
 * What judges or simulated users cost. Null if none was used, which is not the same as unknown.
 * @param {Maybe<Usage>} usage
 * @param {Maybe<number>} dollars
 * @param {Maybe<boolean>} complete
 */
export function spend(usage, dollars, complete = true) {
  return usage || dollars != null || !complete ? atLeast(cost(dollars), Boolean(complete)) : null;
}

/**
 * An experiment's pass@k or pass^k, or why it has none.
 * @param {Experiment} summary
 * @param {number} k
 * @param {"passAtK" | "passHatK"} figure
 */
function repeated({ runs, statistics: { attempts, passK, passKWithheld } }, k, figure) {
  const found = passK.find((each) => each.k === k);
  const most = passK.at(-1)?.k ?? 0;
  if (found) return percent(found[figure]);
  if (k > runs) return h("div.aside", "does not apply", h("div", `${count(runs, "attempt")} an eval`));
  if (!attempts) return h("span.aside", UNKNOWN);
  if (k < most) return h("span.aside", `given for ${most} attempts`);
  return h("div.aside", "withheld", h("div", passKWithheld ?? `an eval has only ${count(most, "attempt")}`));
}

/**
 * @param {Experiment} summary
 * @param {number[]} repeats Each k to give pass@k for.
 * @returns {Map<string, Child>}
 */
function furtherFigures(summary, repeats) {
  const { statistics, judgeCostUSD, judgeCostComplete, judgeUsage } = summary;
  /** @type {(mean: Mean, unit?: string) => Child} */
  const spell = (mean, unit = "") => [
    mean.value === null ? UNKNOWN : `${number(mean.value)} ${unit}`,
    h("div.aside", coverage(mean)),
  ];
  const figures = new Map();
  if (statistics.passesPerDollar.value !== null)
    figures.set("Passes per dollar", spell(statistics.passesPerDollar));
  for (const k of repeats) {
    figures.set(`pass@${k}, any passes`, repeated(summary, k, "passAtK"));
    figures.set(`pass^${k}, all pass`, repeated(summary, k, "passHatK"));
  }
  if (statistics.score.covers) figures.set("Score", spell(statistics.score));
  for (const [name, mean] of Object.entries(statistics.softScores))
    figures.set(`Score: ${name}`, spell(mean));
  for (const [name, mean] of Object.entries(statistics.metrics)) {
    figures.set(`Metric: ${name}`, spell(mean, new Map(Object.entries(statistics.metricUnits)).get(name)));
  }
  figures.set("Judges' cost in all", spend(judgeUsage, judgeCostUSD, judgeCostComplete));
  figures.set(
    "Simulated users' cost in all",
    spend(summary.userUsage, summary.userCostUSD, summary.userCostComplete),
  );
  return figures;
}

/** @param {Column[]} columns */
export function moreFigures(columns) {
  const sizes = columns.flatMap(({ summary }) => [summary.statistics.passK.at(-1)?.k ?? 1, summary.runs]);
  const repeats = [...new Set(sizes)].filter((k) => k > 1).sort((a, b) => a - b);
  const figures = columns.map((column) => furtherFigures(column.summary, repeats));
  const names = [...new Set(figures.flatMap((each) => [...each.keys()].filter((name) => each.get(name))))];
  const headings = [h("th", "Figure"), columns.map((column) => h("th.figure", named(column)))];
  const row = (/** @type {string} */ name) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      figures.map((each, at) =>
        h(
          "td.figure",
          { "data-label": columns[at].experiment },
          each.get(name) ?? h("span.aside", each.has(name) ? "not used" : UNKNOWN),
        ),
      ),
    );
  return (
    names.length > 0 &&
    fold("details.plain.further", "More figures", () => table("table.stacked", headings, names, row))
  );
}

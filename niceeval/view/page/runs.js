// Every run, newest first.

import { load } from "./data.js";
import { h } from "./dom.js";
import { outcomeCounts, totalCost } from "./experiments.js";
import { filtered } from "./filter.js";
import { count, date, dateSpellings, duration, percent, shortRun, UNKNOWN } from "./format.js";
import { link, sideName } from "./route.js";
import { marked, markOf, named, series } from "./sides.js";
import { badge, notice } from "./status.js";
import { table } from "./widgets.js";

/** @type {Record<number, [string, string]>} By exit code. */
const VERDICTS = { 0: ["passed", "passed"], 1: ["failed", "failed"], 130: ["cancelled", "interrupted"] };

/** @param {Index} index */
export function unreadableNotices(index) {
  return index.unreadable.map(({ id, reason }) =>
    notice("warning", h("strong", `Run ${shortRun(id)} is not shown. `), reason),
  );
}

/**
 * @param {RunHead} run
 * @param {string[]} texts
 */
export function runNotice(run, texts) {
  const name = h("a", { href: link("", { run: run.id }) }, h("strong", `Run ${shortRun(run.id)}`));
  return texts.length > 0 && notice("warning", name, ": ", texts.join("\n"));
}

/** @param {RunHead} run */
export function commit({ git }) {
  return git && h("code", git.commit.slice(0, 8), git.dirty && " + changes");
}

/** @type {View} */
export async function runsView(_, index) {
  const { runs } = await load("history");
  /** @type {(run: RunHead, experiment: string) => Child} */
  const versusEarlier = (run, experiment) => {
    const older = index.runs
      .slice(index.runs.findIndex((each) => each.id === run.id) + 1)
      .filter((each) => each.experiments.includes(experiment));
    const source = older.find((each) => each.id === run.rescoredFrom);
    const earlier = source ?? older.find((each) => !markOf(index, { run: each.id, experiment }));
    if (!earlier) return h("span");
    const [a, b] = [earlier, run].map(({ id }) => sideName({ run: id, experiment }));
    const title = `Compare with ${source ? "the run that it rescores" : `the full run of ${experiment} before it`}`;
    return h("a.small", { href: link("compare", { a, b }), title }, "compare");
  };
  const row = (/** @type {RunHead} */ run) =>
    h(
      "tr",
      h(
        "th",
        { scope: "row" },
        h("a", { href: link("", { run: run.id }), "data-row": true, title: run.id }, date(run.startedAt)),
        h(
          "div.aside",
          h("code", shortRun(run.id)),
          run.rescoredFrom && `, rescored from ${shortRun(run.rescoredFrom)}`,
        ),
      ),
      h(
        "td.wide",
        h(
          "div.rates",
          run.experiments.map(({ id, statistics, mark }) => [
            named({ experiment: id, series: series(index, id) }),
            h("strong", percent(statistics.passRate)),
            versusEarlier(run, id),
            marked(mark),
          ]),
        ),
      ),
      h("td", { "data-label": "Attempts" }, outcomeCounts(run)),
      h("td.figure", { "data-label": "Time" }, duration(run.durationMs)),
      h("td.figure", { "data-label": "Cost" }, totalCost(run)),
      h("td", { "data-label": "Commit" }, commit(run) ?? h("span.aside", UNKNOWN)),
      h(
        "td.wide",
        badge(...(VERDICTS[run.exitCode] ?? ["errored", "no verdict"])),
        run.notices.map((text) => h("div.aside", text)),
      ),
    );
  const headings = ["Run", "Pass rates", "Attempts", "Time", "Cost", "Commit", "Verdict"].map((text) =>
    h(["Time", "Cost"].includes(text) ? "th.figure" : "th", text),
  );
  const { tools, results } = filtered({
    items: runs,
    hint: "Search by date, name or commit",
    text: (run) =>
      [
        run.id,
        dateSpellings(run.startedAt),
        run.git?.commit,
        ...run.experiments.flatMap((each) => [each.id, each.model]),
      ].join(" "),
    subsets: {
      passed: (run) => run.exitCode === 0,
      failed: (run) => run.exitCode === 1,
      "no verdict": (run) => run.exitCode > 1,
    },
    draw: (found) => table("table.runs.stacked", headings, found, row),
  });
  return {
    title: "Runs",
    content: [
      h(
        "header.heading",
        h("div", h("h1", "Runs"), h("p.lead", `${count(runs.length, "run")}, newest first`)),
        tools,
      ),
      unreadableNotices(index),
      results,
    ],
  };
}

// The first view: each experiment's latest results, or those of one run.

import { load } from "./data.js";
import { h } from "./dom.js";
import { experimentTable, moreFigures } from "./experiments.js";
import { runningNow } from "./flight.js";
import { cost, count, duration, shortRun } from "./format.js";
import { grid } from "./grid.js";
import { figure, historyChart, scatter } from "./plot.js";
import { link, linkWith } from "./route.js";
import { commit, runNotice, unreadableNotices } from "./runs.js";
import { column, markOf, runEntry, runLabel } from "./sides.js";
import { slices } from "./slices.js";
import { notice } from "./status.js";
import { picker } from "./widgets.js";

/** @type {View} */
export async function overview({ query }, index) {
  const name = query.get("run");
  const chosen = name ? runEntry(index, name).id : "";
  /** @type {SideName[]} */
  const sides = chosen
    ? runEntry(index, chosen).experiments.map((_, place) => [chosen, place])
    : index.latest;
  const columns = await Promise.all(sides.map((side) => column(index, side)));
  const shown = new Set(columns.map((each) => each.content));
  // The newest run may have stored nothing, and then it is in no column.
  const noticed = chosen ? shown : new Set([await load("run", index.runs[0].id), ...shown]);
  const [only] = shown.size === 1 ? shown : [];
  const title = chosen ? `Run ${runLabel(columns[0].content)}` : "Latest results";
  /** @type {[string, string][]} */
  const choices = index.runs.map((run) => [
    run.id,
    `${runLabel(run, run.marks.find(Boolean))} · ${run.experiments.join(", ")}`,
  ]);
  return {
    title,
    content: [
      h(
        "header.heading",
        h(
          "div",
          h("h1", title),
          h(
            "p.lead",
            only
              ? about(only)
              : `Each experiment's newest full run, out of ${count(index.runs.length, "run")}`,
          ),
        ),
        picker("Run", [["", "Latest of each experiment"], ...choices], chosen, (run) =>
          location.assign(linkWith({ run })),
        ),
      ),
      unreadableNotices(index),
      runningNow(),
      [...noticed].map((run) => runNotice(run, [...run.notices, ...run.warnings])),
      !chosen && newerRuns(index, columns),
      experimentTable(columns, !only),
      moreFigures(columns),
      h(
        "div.charts",
        scatter("Pass rate by cost", columns, (each) => each.costUSD.value, cost, "mean cost of an attempt"),
        scatter(
          "Pass rate by time",
          columns,
          (each) => each.medianDurationMs,
          duration,
          "median time of an attempt",
        ),
        history(index),
      ),
      slices(columns),
      grid(columns),
    ],
  };
}

/**
 * Points to the runs that are newer than those shown, so that nobody looks for them in vain.
 * @param {Index} index
 * @param {Column[]} columns
 */
function newerRuns(index, columns) {
  const lines = columns.flatMap(({ run, experiment }) => {
    const { id } = index.runs.find((each) => each.experiments.includes(experiment)) ?? { id: run };
    const mark = markOf(index, { run: id, experiment }) ?? "unfinished";
    const name = h("a", { href: link("", { run: id }) }, shortRun(id));
    return id === run
      ? []
      : [h("div", `A newer run of ${experiment}, `, name, `, is not a full one: ${mark}.`)];
  });
  return lines.length > 0 && notice("note", lines);
}

/** @param {RunHead} run */
function about(run) {
  return h(
    "span.about",
    h("code", run.id),
    run.durationMs !== null && h("span", `took ${duration(run.durationMs)}`),
    run.git && h("span", "commit ", commit(run)),
    run.strict && h("span", "strict"),
    run.rescoredFrom && h("a", { href: link("", { run: run.rescoredFrom }) }, "rescored from an earlier run"),
  );
}

/**
 * It reads every run, so the rest of the view does not wait for it.
 * @param {Index} index
 */
function history(index) {
  const waiting = figure("History", "loading");
  load("history").then(
    ({ runs }) => waiting.replaceWith(historyChart(index, runs)),
    (error) => waiting.replaceWith(figure("History", "", h("p.empty", error.message))),
  );
  return waiting;
}

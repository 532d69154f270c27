// A side is one experiment of one run. These find them, and give each experiment its colour and shape.

import { load, mode, Unavailable } from "./data.js";
import { h, svg } from "./dom.js";
import { date, shortRun } from "./format.js";
import { icon } from "./status.js";

export const LEFT_OUT = mode === "server" ? "not in the runs shown" : "not in this export";

const COLOURS = 6;
const SHAPES = [
  "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
  "M-4.5-4.5h9v9h-9Z",
  "M0-6 6 0 0 6-6 0Z",
  "M0-5.5 6 5H-6Z",
  "M0 5.5 6-5H-6Z",
];

/**
 * Finds a run as the command line does: by `latest`, its id, or four or more characters of its start or end.
 * @param {Index} index
 * @param {string} name
 */
export function runEntry(index, name) {
  const exact = name === "latest" ? index.runs[0] : index.runs.find((run) => run.id === name);
  if (exact) return exact;
  const matches = (/** @type {{ id: string }} */ { id }) =>
    id === name || (name.length >= 4 && (id.startsWith(name) || id.endsWith(name)));
  const found = index.runs.filter(matches);
  if (found.length === 1) return found[0];
  const some = found.slice(0, 5).map((run) => run.id);
  if (found.length) throw new Unavailable(`${name} could be any of ${some.join(", ")}. Give more of the id.`);
  const absent =
    mode === "server" && !index.selection ? `There is no run ${name}.` : `Run ${name} is ${LEFT_OUT}.`;
  throw new Unavailable(index.unreadable.find(matches)?.reason ?? absent);
}

/**
 * Why a side is no full run of its experiment, or null if it is one.
 * @param {Index} index
 * @param {Side} side
 */
export function markOf(index, { run, experiment }) {
  const { marks, experiments } = runEntry(index, run);
  return marks[experiments.indexOf(experiment)];
}

/**
 * Stands beside every figure of a side that is no full run.
 * @param {Maybe<string>} mark
 */
export function marked(mark) {
  return mark && h("span.run-mark", { title: "This is not a full run" }, icon("warning", false), mark);
}

/**
 * @param {Index} index
 * @param {SideName} name
 * @returns {Promise<Column>}
 */
export async function column(index, [run, place]) {
  const content = await load("run", run);
  const summary = content.experiments[place];
  const experiment = summary.id;
  return {
    run,
    experiment,
    content,
    summary,
    cells: content.cells[place],
    series: series(index, experiment),
  };
}

/**
 * An experiment looks the same in every view.
 * @param {Index} index
 * @param {string} experiment
 */
export function series(index, experiment) {
  return index.latest.findIndex(([run, place]) => runEntry(index, run).experiments[place] === experiment);
}

/** @param {number} series */
export function colour(series) {
  return `series-${series % COLOURS}`;
}

/** @param {number} series */
export function marker(series, x = 0, y = 0, size = 1) {
  return svg(`path.marker.${colour(series)}`, {
    d: SHAPES[series % SHAPES.length],
    transform: `translate(${x} ${y}) scale(${size})`,
  });
}

/** @param {{ experiment: string, series: number }} side */
export function named({ experiment, series }) {
  const swatch = svg("svg.swatch", { viewBox: "-7 -7 14 14", "aria-hidden": "true" }, marker(series));
  return h("span.named", swatch, h("span", experiment));
}

/**
 * @param {{ id: string, startedAt: string }} run
 * @param {Maybe<string>} [mark]
 */
export function runLabel(run, mark) {
  return [date(run.startedAt), shortRun(run.id), mark].filter(Boolean).join(" · ");
}

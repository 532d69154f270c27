// A side is one experiment of one run. These find them, and give each experiment its colour and shape.

import { load, Unavailable } from "./data.js";
import { h, svg } from "./dom.js";
import { date, shortRun } from "./format.js";

const COLOURS = 6;
const SHAPES = [
  "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
  "M-4.5-4.5h9v9h-9Z",
  "M0-6 6 0 0 6-6 0Z",
  "M0-5.5 6 5H-6Z",
  "M0 5.5 6-5H-6Z",
];

/**
 * @param {Index} index
 * @param {string} id
 */
export function runEntry(index, id) {
  const entry = index.runs.find((run) => run.id === id);
  if (entry) return entry;
  throw new Unavailable(index.unreadable.find((run) => run.id === id)?.reason ?? `There is no run ${id}.`);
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

/** @param {{ id: string, startedAt: string }} run */
export function runLabel(run) {
  return `${date(run.startedAt)} · ${shortRun(run.id)}`;
}

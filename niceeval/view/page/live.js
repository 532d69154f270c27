// Follows the results folder, so that a served page shows what is new by itself.

import { forget, mode, peek } from "./data.js";

const BEAT_MS = 700;
// A run of more attempts than this may need all the processor, so it is asked about half as often.
const LARGE_RUN = 1000;
// The views that follow the results, each with how many times as long it rests as it works, so that it
// does not slow a large run. The last two work through every eval each time.
const FOLLOWED = new Map([
  ["", 3],
  ["runs", 3],
  ["evals", 20],
  ["eval", 20],
]);
const MAX_REST_MS = 10000;

/** @type {Pulse} */
let known = { stamps: {}, running: [] };
/** The stamps that the fetched documents are as new as. */
let fetched = known.stamps;
let restUntil = 0;
let lastCost = 0;
let atWork = false;

/** The runs that were going on a moment ago. An export has none. */
export function running() {
  return known.running;
}

/**
 * The size of the record that a view of an attempt in flight shows.
 * @param {Route} route
 */
function flightSize({ view, parts: [run, ...rest] }) {
  const flights = view === "live" ? known.running.find((each) => each.run === run)?.flights : [];
  return flights?.find(([name]) => name === rest.join("/"))?.[1];
}

/**
 * A text that changes when the view at `route` is out of date. A verdict that is being read never is.
 * @param {Route} route
 */
export function versionOf(route) {
  if (route.view === "live") return String(flightSize(route) ?? known.stamps[route.parts[0]]);
  return FOLLOWED.has(route.view) ? JSON.stringify(known.stamps) : "";
}

/**
 * Forgets the documents that are out of date, before the view at `route` is drawn.
 * @param {Route} route
 */
export function catchUp(route) {
  forget((name) => name.startsWith("flight/"));
  const [before, now] = [fetched, known.stamps];
  if (flightSize(route) && Object.hasOwn(before, route.parts[0])) return;
  const changed = Object.keys({ ...before, ...now }).filter((run) => before[run] !== now[run]);
  forget((name) => changed.some((run) => !name.includes("/") || name.split("/").includes(run)));
  fetched = now;
}

/**
 * Whether a drawing is under way, or a run is going on and the last ones were too costly to repeat yet.
 * @param {Route} route
 */
export function isResting(route) {
  return atWork || (performance.now() < restUntil && known.running.length > 0 && FOLLOWED.has(route.view));
}

/**
 * Draws a view again, and notes how long to rest for that. One slow drawing, such as the first, does not count.
 * @param {Route} route
 * @param {() => Promise<void>} draw
 */
export async function paced(route, draw) {
  const began = performance.now();
  atWork = true;
  await draw().finally(() => (atWork = false));
  const cost = performance.now() - began;
  restUntil = began + Math.min(Math.min(cost, lastCost) * (FOLLOWED.get(route.view) ?? 0), MAX_REST_MS);
  lastCost = cost;
}

/** Asks how the runs stand, and says whether the server answered. */
export async function askPulse() {
  const now = mode === "server" && (await peek("pulse").catch(() => null));
  known = now || known;
  return !!now;
}

/**
 * @param {HTMLElement} warning Shown while the server does not answer.
 * @param {() => void} update Called after each pulse.
 */
export async function follow(warning, update) {
  while (mode === "server") {
    const large = known.running.some((each) => each.planned > LARGE_RUN);
    await new Promise((resolve) => setTimeout(resolve, large ? 2 * BEAT_MS : BEAT_MS));
    if (document.hidden) continue;
    warning.hidden = await askPulse();
    if (warning.hidden) update();
  }
}

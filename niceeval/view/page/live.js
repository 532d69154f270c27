// Follows the results folder, so that a served page shows what is new by itself.

import { forget, mode, peek } from "./data.js";

const BEAT_MS = 700;
// A run of more attempts than this may need all the processor, so it is asked about half as often.
const LARGE_RUN = 1000;
// How many times as long a view rests as it works, so that it does not slow a large run.
const REST = 3;
// The views that follow all the results, each with its rest. The last two work through every eval each time.
const FOLLOWED = new Map([
  ["", REST],
  ["runs", REST],
  ["evals", 20],
  ["eval", 20],
]);
const MAX_REST_MS = 10000;

/** @type {Pulse} */
let known = { stamps: {}, running: [] };
/** The stamps that the fetched documents are as new as. */
let fetched = known.stamps;
/** @type {string | undefined} The try in flight that they were fetched for. */
let fetchedTry;
let pulses = 0;
let restUntil = 0;
let lastCost = 0;
let atWork = false;

/** The runs that were going on a moment ago. An export has none. */
export function running() {
  return known.running;
}

/** @param {string} run */
export function isRunning(run) {
  return known.running.some((each) => each.run === run);
}

/**
 * The name, the try and the size of the record that a view of an attempt in flight shows.
 * @param {Route} route
 */
function flightOf({ view, parts: [run, ...rest] }) {
  const flights = view === "live" ? known.running.find((each) => each.run === run)?.flights : [];
  return flights?.find(([name]) => name === rest.join("/"));
}

/**
 * Whether the view at `route` is renewed while it is read. A verdict is not.
 * @param {Route} route
 */
export function isFollowed({ view }) {
  return view === "live" || FOLLOWED.has(view);
}

/**
 * A text that changes when the view at `route` is out of date.
 * @param {Route} route
 */
export function versionOf(route) {
  const [run] = route.parts;
  // No stamp tells of a try that ends before it has a record.
  if (route.view === "live" && isRunning(run)) return String(flightOf(route) ?? pulses);
  const ofOneRun = ["live", "attempt"].includes(route.view) && Object.hasOwn(known.stamps, run);
  return JSON.stringify(ofOneRun ? known.stamps[run] : known.stamps);
}

/**
 * Forgets the documents that are out of date, before the view at `route` is drawn.
 * @param {Route} route
 */
export function catchUp(route) {
  forget((name) => name.startsWith("flight/"));
  // Within one try, the rest of the run does not matter.
  const flight = flightOf(route);
  const thisTry = flight && [...route.parts, flight[1]].join("/");
  if (thisTry && thisTry === fetchedTry) return;
  const [before, now] = [fetched, known.stamps];
  const changed = Object.keys({ ...before, ...now }).filter((run) => before[run] !== now[run]);
  forget((name) => changed.some((run) => !name.includes("/") || name.split("/").includes(run)));
  [fetched, fetchedTry] = [now, thisTry];
}

/**
 * Whether a drawing is under way, or a run is going on and the last ones were too costly to repeat yet.
 * @param {Route} route
 */
export function isResting(route) {
  return atWork || (performance.now() < restUntil && known.running.length > 0 && !flightOf(route));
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
  restUntil = began + Math.min(Math.min(cost, lastCost) * (FOLLOWED.get(route.view) ?? REST), MAX_REST_MS);
  lastCost = cost;
}

/** Asks how the runs stand, and says whether the server answered. */
export async function askPulse() {
  const now = mode === "server" && (await peek("pulse").catch(() => null));
  known = now || known;
  pulses++;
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

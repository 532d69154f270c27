// Follows the results folder, so that a served page shows what is new by itself.

import { forget, mode, peek } from "./data.js";

const BEAT_MS = 700;
const FOLLOWED = ["", "runs", "evals", "eval"];
// A large run's figures take long to work out, and that must not slow the run.
const REST_FACTOR = 20;
const MAX_REST_MS = 10000;

/** @type {Pulse} */
let known = { stamps: {}, running: [] };
/** The stamps that the fetched documents are as new as. */
let fetched = known.stamps;
let restUntil = 0;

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
  return FOLLOWED.includes(route.view) ? JSON.stringify(known.stamps) : "";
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
 * Draws a view again, unless a run is going on and the last drawing was too costly to repeat yet.
 * @param {Route} route
 * @param {() => Promise<void>} draw
 */
export async function paced(route, draw) {
  const began = performance.now();
  if (began < restUntil && known.running.length && route.view !== "live") return;
  await draw();
  restUntil = began + Math.min((performance.now() - began) * REST_FACTOR, MAX_REST_MS);
}

/** Asks how the runs stand, and says whether the server answered. */
export async function askPulse() {
  const now = mode === "server" && (await peek("pulse").catch(() => null));
  known = now || known;
  return !!now;
}

/**
 * @param {HTMLElement} warning Shown while the server does not answer.
 * @param {(() => Promise<void>)[]} updates Each is called after a pulse, unless it is still at work.
 */
export async function follow(warning, ...updates) {
  const idle = new Set(updates);
  while (mode === "server") {
    await new Promise((resolve) => setTimeout(resolve, BEAT_MS));
    if (document.hidden) continue;
    warning.hidden = await askPulse();
    if (!warning.hidden) continue;
    for (const update of [...idle]) {
      idle.delete(update);
      update().finally(() => idle.add(update));
    }
  }
}

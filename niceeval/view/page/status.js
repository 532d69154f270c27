// A status has a shape and a word as well as a colour.

import { h, svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5Z";
const TICK = "M5.25 8.25l1.9 1.9 3.6-4.05";

/** @type {Record<string, string>} */
const SHAPES = {
  good: "M3.25 8.5l3.1 3.1 6.4-7.1",
  bad: "M4 4l8 8M12 4l-8 8",
  broken: "M8 2.25l6.25 11H1.75ZM8 6.75v2.5M8 11.25v.01",
  unknown: `${RING}M6.4 6.5a1.65 1.65 0 1 1 2.4 1.47c-.5.25-.8.5-.8 1M8 11.2v.01`,
  unsure: `${RING}${TICK}`,
  waiting: `${RING}M8 4.75V8l2 1.5`,
  refused: `${RING}M3.75 3.75l8.5 8.5`,
  skipped: "M4 8h8",
  absent: "M8 4.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7Z",
  note: `${RING}M8 7.5V11M8 5.1v.01`,
};

/** @type {Record<string, keyof typeof SHAPES>} */
const TONES = {
  passed: "good",
  completed: "good",
  failed: "bad",
  errored: "broken",
  lost: "broken",
  warning: "broken",
  unavailable: "unknown",
  unverified: "unsure",
  pending: "waiting",
  waiting: "waiting",
  running: "waiting",
  rejected: "refused",
  cancelled: "refused",
  skipped: "skipped",
  unstarted: "absent",
  "no result": "absent",
};

/** @param {string} status */
export function tone(status) {
  return Object.hasOwn(TONES, status) ? TONES[status] : "note";
}

/**
 * @param {string} status
 * @param {boolean} spoken False where the word stands beside it.
 */
export function icon(status, spoken = true) {
  const label = spoken ? { role: "img", "aria-label": status } : { "aria-hidden": "true" };
  const shape = svg("path", { d: SHAPES[tone(status)] });
  return svg(`svg.icon.${tone(status)}`, { viewBox: "0 0 16 16", ...label }, shape);
}

/**
 * @param {string} status
 * @param {string} text
 */
export function badge(status, text = status) {
  return h(`span.badge.${tone(status)}`, icon(status, false), text);
}

/**
 * @param {string} status
 * @param {Child[]} content
 */
export function notice(status, ...content) {
  return h(`div.notice.${tone(status)}`, { role: "note" }, icon(status, false), h("div", content));
}

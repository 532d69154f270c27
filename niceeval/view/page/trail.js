// Back and Forward return to a view as it was left: scrolled, unfolded and focused.

import { fill } from "./dom.js";

const MAX_KEPT = 20;

/** @type {Map<number, { title: string, nodes: Node[], top: number, focused: Element | null }>} */
const kept = new Map();
/** @type {number | null} The history entry whose view is on the screen. */
let shown = null;

history.scrollRestoration = "manual";

function entry() {
  if (typeof history.state !== "number") history.replaceState(Math.random(), "");
  return history.state;
}

/**
 * Call it just before the view is replaced by that of the present address.
 * @param {HTMLElement} main
 */
export function leave(main) {
  if (shown !== null) {
    const { title, activeElement: focused } = document;
    kept.set(shown, { title, nodes: [...main.childNodes], top: scrollY, focused });
  }
  for (const old of [...kept.keys()].slice(0, -MAX_KEPT)) kept.delete(old);
  shown = entry();
}

/**
 * Whether the present address had a view to put back.
 * @param {HTMLElement} main
 */
export function comeBack(main) {
  const view = kept.get(entry());
  if (!view) return false;
  kept.delete(entry());
  leave(main);
  document.title = view.title;
  fill(main, view.nodes);
  // A picker that led away still shows where it led.
  for (const option of main.querySelectorAll("option")) option.selected = option.defaultSelected;
  scrollTo(0, view.top);
  if (view.focused instanceof HTMLElement) view.focused.focus({ preventScroll: true });
  return true;
}

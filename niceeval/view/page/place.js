// Replaces a view with a newer drawing of itself, and leaves the reader where they were.

import { settled } from "./data.js";
import { fill } from "./dom.js";

const MAX_NESTING = 6;
const LANDMARKS = "[data-row], h2, article, summary";
// Nothing in these folds or scrolls, and they are most of a large page.
const PLAIN = "svg, .grid > tbody";
const OPEN_PICKER = CSS.supports("selector(:open)") ? "select:open" : "select:focus:hover";

/**
 * Whether the reader is in the middle of something that a new drawing of `part` would break.
 * @param {Element} part
 */
export function isOccupied(part) {
  const selection = getSelection();
  const selecting = selection?.isCollapsed === false && selection.containsNode(part, true);
  return selecting || !!part.querySelector(`${OPEN_PICKER}, :active`);
}

/**
 * Each element of `old` with its counterpart: the child of the same kind and number, in the parent's.
 * @param {Element} old
 * @param {Element} fresh
 * @param {[Element, Element][]} found
 */
function pairs(old, fresh, found = []) {
  if (!old.firstElementChild || old.matches(PLAIN)) return found;
  const kind = (/** @type {Element} */ each) => `${each.tagName}.${each.classList}`;
  const others = Map.groupBy(fresh.children, kind);
  for (const child of old.children) {
    const other = others.get(kind(child))?.shift();
    if (other) {
      found.push([child, other]);
      pairs(child, other, found);
    }
  }
  return found;
}

/**
 * Opens in `fresh` what is open in `old`, and says whether there is new content to come.
 * @param {Element} old
 * @param {Element} fresh
 */
function openAlike(old, fresh) {
  const all = fresh.querySelector(":scope > button.more");
  if (all instanceof HTMLElement && !old.querySelector(":scope > button.more")) all.click();
  const more = (fresh.tagName === "TBODY" ? fresh.closest(".scroll") : fresh)?.nextElementSibling;
  if (more instanceof HTMLElement && more.matches(".show-more")) {
    while (more.parentNode && fresh.children.length < old.children.length) more.click();
  }
  if (!(old instanceof HTMLDetailsElement && fresh instanceof HTMLDetailsElement)) return false;
  const differs = fresh.open !== old.open;
  fresh.open = old.open;
  return differs;
}

/**
 * Unfolds `draft` as `part` is, and says whether there is new content to come.
 * @param {Element} part
 * @param {Element} draft
 */
export function unfoldAlike(part, draft) {
  let opened = false;
  for (const [old, fresh] of pairs(part, draft)) opened = openAlike(old, fresh) || opened;
  return opened;
}

/**
 * Unfolds `draft` as `main` is, and waits until its parts have loaded, so that nothing flickers.
 * @param {Element} main
 * @param {Element} draft
 */
export async function prepare(main, draft) {
  for (let depth = 0, opened = true; opened && depth < MAX_NESTING; depth++) {
    await settled();
    opened = unfoldAlike(main, draft);
  }
  await settled();
}

/**
 * Gives `part` the content of `draft`.
 * @param {Element} part
 * @param {Element} draft
 * @param {boolean} tail Whether a reader at the end stays at the end.
 */
export function swap(part, draft, tail = false) {
  const counterparts = new Map(pairs(part, draft));
  const links = Map.groupBy(draft.querySelectorAll("a"), (each) => `${each.href} ${each.className}`);
  const rows = new Map([...draft.querySelectorAll("[data-row]")].map((each) => [each.textContent, each]));
  /** Rows change places as results come in. */
  const find = (/** @type {Element} */ old) => {
    if (old === part || !part.contains(old)) return old;
    if (old.matches("[data-row]")) return rows.get(old.textContent);
    const inRow = old instanceof HTMLAnchorElement && old.closest("tbody, ul");
    return inRow ? links.get(`${old.href} ${old.className}`)?.[0] : counterparts.get(old);
  };
  const focused = document.activeElement;
  const next = focused && find(focused);
  const scrolled = [...counterparts]
    .filter(([old]) => old.matches(".scroll, pre") && (old.scrollTop || old.scrollLeft))
    .map(([old, fresh]) => ({ fresh, left: old.scrollLeft, top: old.scrollTop }));
  const inView = [...document.querySelectorAll(LANDMARKS)]
    .map((old) => ({ fresh: find(old), top: old.getBoundingClientRect().top }))
    .filter(({ fresh, top }) => fresh && top > 0 && top < innerHeight);
  const [from, end] = [scrollY, document.documentElement];
  const atEnd = tail && from > 0 && from + innerHeight >= end.scrollHeight - 2;

  fill(part, [...draft.childNodes]);
  for (const { fresh, left, top } of scrolled) fresh.scrollTo(left, top);
  scrollTo(scrollX, from);
  const shifts = inView.map(({ fresh, top }) => (fresh?.getBoundingClientRect().top ?? top) - top);
  // The median, since one row may have moved far.
  const shift = shifts.sort((a, b) => a - b)[shifts.length >> 1] ?? 0;
  if (from > 0) scrollTo(scrollX, atEnd ? end.scrollHeight : scrollY + shift);
  if (next === focused) return;
  if (next instanceof HTMLElement) next.focus({ preventScroll: true });
  if (next instanceof HTMLInputElement && focused instanceof HTMLInputElement) {
    next.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  }
}

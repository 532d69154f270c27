// The keyboard. An element that names a key in `aria-keyshortcuts` is what that key presses.

import { h } from "./dom.js";

const HELP = [
  ["1 2 3 4 5", "Overview, Compare, Evals, Runs, Review"],
  ["/", "Search"],
  ["j k", "Next or previous row; Enter opens it"],
  ["n p", "Next or previous attempt that did not pass, or verdict to review"],
  ["[ ]", "Previous or next tab of an attempt"],
  ["y x u", "The verdict is right, or wrong; take the label back"],
  ["e", "Write the label's note"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

/** @type {string[] | null} While a step's view is being drawn, the steps that were pressed since. */
let queued = null;

export function help() {
  const rows = HELP.map(([keys, text]) =>
    h(
      "div",
      h(
        "dt",
        keys.split(" ").map((key) => h("kbd", key)),
      ),
      h("dd", text),
    ),
  );
  const close = h("button.button", { onclick: () => dialog.close() }, "Close");
  const dialog = /** @type {HTMLDialogElement} */ (
    h("dialog.card", { "aria-label": "Keys" }, h("h2", "Keys"), h("dl.facts", rows), close)
  );
  return dialog;
}

/** @param {string} selector */
function all(selector) {
  return /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
}

/**
 * Goes to the next or previous miss or tab. Quick presses wait their turn, since each starts where the last led.
 * @param {string} key
 */
function step(key) {
  if (queued) return void queued.push(key);
  const tabs = all(".tabs nav a");
  const target = "[]".includes(key)
    ? tabs[tabs.findIndex((tab) => tab.ariaCurrent) + (key === "]" ? 1 : -1)]
    : ownerOf(key);
  if (!(target instanceof HTMLAnchorElement) || target.href === location.href) return;
  queued = [];
  location.assign(target.href);
}

/** Call it once a view is drawn. */
export function resumeKeys() {
  const keys = queued ?? [];
  queued = null;
  keys.forEach(step);
}

/** @param {string} key */
function ownerOf(key) {
  return all("[aria-keyshortcuts]").find((each) => each.ariaKeyShortcuts === key);
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
    if (target instanceof HTMLInputElement && key === "Enter") all("[data-row]")[0]?.focus();
    else if (key === "Escape") target.blur();
    else return;
  } else if (key === "j" || key === "k") {
    const rows = all("main [data-row], main summary").filter((row) => row.checkVisibility());
    const from = rows.find((row) => row === document.activeElement) ?? rows.find((row) => row.ariaCurrent);
    const at = from ? rows.indexOf(from) : -1;
    rows[Math.max(0, at + (key === "j" ? 1 : -1))]?.focus();
  } else if (["n", "p", "[", "]"].includes(key)) step(key);
  else {
    const owner = ownerOf(key);
    if (!owner) return;
    if (owner instanceof HTMLInputElement) owner.focus();
    else owner.click();
  }
  event.preventDefault();
}

// The keyboard. An element that names a key in `aria-keyshortcuts` is what that key presses.

import { h } from "./dom.js";

const HELP = [
  ["1 2 3 4", "Overview, Compare, Evals, Runs"],
  ["/", "Search"],
  ["j k", "Next or previous row; Enter opens it"],
  ["n p", "Next or previous attempt that did not pass"],
  ["[ ]", "Previous or next tab of an attempt"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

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
    const at = rows.findIndex((row) => row === document.activeElement);
    rows[Math.max(0, at + (key === "j" ? 1 : -1))]?.focus();
  } else if (key === "[" || key === "]") {
    const tabs = all(".tabs nav a");
    tabs[tabs.findIndex((tab) => tab.ariaCurrent) + (key === "]" ? 1 : -1)]?.click();
  } else {
    const owner = all("[aria-keyshortcuts]").find((each) => each.ariaKeyShortcuts === key);
    if (!owner) return;
    if (owner instanceof HTMLInputElement) owner.focus();
    else owner.click();
  }
  event.preventDefault();
}

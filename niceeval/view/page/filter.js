// A search box and a choice of subsets, both kept in the address.

import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { currentRoute, remember } from "./route.js";

/**
 * @template T
 * @param {object} options
 * @param {T[]} options.items
 * @param {string} options.hint
 * @param {(item: T) => string} options.text What a search looks through. Every word must occur.
 * @param {Record<string, (item: T) => boolean>} options.subsets
 * @param {(items: T[]) => Child} options.draw
 */
export function filtered({ items, hint, text, subsets, draw }) {
  const { query } = currentRoute();
  let subset = query.get("show") ?? "";
  if (!Object.hasOwn(subsets, subset)) subset = "";
  const results = h("div.results");
  const box = /** @type {HTMLInputElement} */ (
    h("input", { type: "search", placeholder: hint, "aria-label": hint, "aria-keyshortcuts": "/" })
  );
  box.value = query.get("q") ?? "";
  box.addEventListener("input", () => change(subset));
  const buttons = ["", ...Object.keys(subsets)]
    .map((name) => ({ name, size: name ? items.filter(subsets[name]).length : items.length }))
    .filter(({ name, size }) => size || !name || name === subset)
    .map(({ name, size }) =>
      h("button", { value: name, onclick: () => change(name) }, name || "all", h("span.count", number(size))),
    );

  /** @param {string} chosen */
  function change(chosen) {
    subset = chosen;
    remember({ q: box.value, show: subset });
    show();
  }

  function show() {
    const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = (subset ? items.filter(subsets[subset]) : items).filter((item) => {
      const haystack = words.length ? text(item).toLowerCase() : "";
      return words.every((word) => haystack.includes(word));
    });
    for (const each of buttons) each.ariaPressed = String(each.getAttribute("value") === subset);
    fill(results, found.length ? draw(found) : h("p.card.empty", { role: "status" }, "Nothing matches."));
  }

  show();
  const choices = h("div.segments", { role: "group", "aria-label": "Show" }, buttons);
  return { tools: h("div.tools", choices, h("label.search", box, h("kbd", "/"))), results };
}

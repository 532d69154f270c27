// A search box, a choice of subsets and further pickers, all kept in the address.

import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { currentRoute, remember } from "./route.js";
import { notice } from "./status.js";
import { picker } from "./widgets.js";

/**
 * The search that finds exactly this tag.
 * @param {string} tag
 */
export function tagSearch(tag) {
  return `tag:${/[\s"]/.test(tag) ? JSON.stringify(tag) : tag}`;
}

/**
 * Splits a search into its words. A quoted phrase is one word.
 * @param {string} search
 */
function termsOf(search) {
  /** @type {string[]} */
  const terms = search.match(/(?:tag:)?"(?:\\.|[^"\\])*"|\S+/g) ?? [];
  const { tags = [], words = [] } = Object.groupBy(terms, (term) => (/^tag:./.test(term) ? "tags" : "words"));
  return { tags, words: words.map((word) => word.replace(/^"|"$/g, "").toLowerCase()) };
}

/**
 * @template T
 * @typedef {object} Condition A picker that narrows the items.
 * @property {string} key Its name in the address.
 * @property {string} label
 * @property {string[]} values
 * @property {(item: T, value: string) => boolean} holds
 */

/**
 * @template T
 * @param {object} options
 * @param {T[]} options.items
 * @param {string} options.hint
 * @param {(item: T) => string} options.text What a search looks through. Every word must occur.
 * @param {() => Promise<(item: T) => string>} [options.moreText] The same, for what is fetched at the first search.
 * @param {(item: T) => string[]} [options.tags]
 * @param {Record<string, (item: T) => boolean>} options.subsets
 * @param {Condition<T>[]} [options.conditions]
 * @param {(items: T[]) => Child} options.draw
 */
export function filtered({ items, hint, text, moreText, tags = () => [], subsets, conditions = [], draw }) {
  const { query } = currentRoute();
  /** @type {(key: string, values: string[]) => [string, string]} */
  const given = (key, values) => [key, values.find((each) => each === query.get(key)) ?? ""];
  /** @type {Record<string, string>} */
  const state = Object.fromEntries([
    ["q", query.get("q") ?? ""],
    given("show", Object.keys(subsets)),
    ...conditions.map(({ key, values }) => given(key, values)),
  ]);
  const texts = [text];
  const [results, trouble] = [h("div.results"), h("div")];
  const box = /** @type {HTMLInputElement} */ (
    h("input", { type: "search", placeholder: hint, "aria-label": hint, "aria-keyshortcuts": "/" })
  );
  box.value = state.q;
  box.addEventListener("input", () => change({ q: box.value }));
  const buttons = ["", ...Object.keys(subsets)]
    .map((name) => ({ name, size: name ? items.filter(subsets[name]).length : items.length }))
    .filter(({ name, size }) => size || !name || name === state.show)
    .map(({ name, size }) =>
      h(
        "button",
        { value: name, onclick: () => change({ show: name }) },
        name || "all",
        h("span.count", number(size)),
      ),
    );
  const pickers = conditions.map(({ key, label, values }) => {
    /** @type {[string, string][]} */
    const options = ["", ...values].map((value) => [value, `${label} ${value || "…"}`]);
    return picker(label, options, state[key], (value) => change({ [key]: value }));
  });

  /** @param {Record<string, string>} changes */
  function change(changes) {
    remember(Object.assign(state, changes));
    show();
  }

  function fetchMoreText() {
    const pending = moreText?.().then(
      (more) => texts.push(more),
      (error) => fill(trouble, notice("warning", `The search leaves some text out. ${error.message}`)),
    );
    moreText = undefined;
    if (pending) results.ariaBusy = "true";
    pending?.then(() => {
      results.ariaBusy = null;
      show();
    });
  }

  /** @param {T[]} found */
  function put(found) {
    const focused = results.contains(document.activeElement) && document.activeElement?.getAttribute("href");
    const nothing = results.ariaBusy ? "Searching…" : "Nothing matches.";
    fill(results, trouble, found.length ? draw(found) : h("p.card.empty", { role: "status" }, nothing));
    if (focused)
      [...results.querySelectorAll("a")].find((each) => each.getAttribute("href") === focused)?.focus();
  }

  function show() {
    const terms = termsOf(state.q);
    if (terms.words.length) fetchMoreText();
    for (const each of buttons) each.ariaPressed = String(each.getAttribute("value") === state.show);
    put(
      items.filter((item) => {
        const haystack = terms.words.length
          ? texts
              .map((each) => each(item))
              .join(" ")
              .toLowerCase()
          : "";
        return (
          (!state.show || subsets[state.show](item)) &&
          conditions.every(({ key, holds }) => !state[key] || holds(item, state[key])) &&
          terms.tags.every((term) => tags(item).map(tagSearch).includes(term)) &&
          terms.words.every((word) => haystack.includes(word))
        );
      }),
    );
  }

  show();
  const choices = h("div.segments", { role: "group", "aria-label": "Show" }, buttons);
  return { tools: h("div.tools", pickers, choices, h("label.search", box, h("kbd", "/"))), results };
}

// Small parts that several views share.

import { append, fill, h } from "./dom.js";
import { number } from "./format.js";
import { notice } from "./status.js";

const LONG_TEXT = 3000;
const LONG_LINES = 30;

/**
 * Text as it was written. A long one shows its start until asked.
 * @param {string} text
 * @param {string} selector
 */
export function excerpt(text, selector = "pre.code") {
  const start = text.slice(0, LONG_TEXT).split("\n", LONG_LINES).join("\n");
  if (start.length >= text.trimEnd().length) return h(selector, text);
  const label = `Show all ${number(text.length)} characters`;
  const box = h(selector, start, "… ", h("button.more", { onclick: () => fill(box, text) }, label));
  return box;
}

/**
 * A fold whose content is made when it is first opened.
 * @param {string} selector
 * @param {Child} summary
 * @param {() => Child} content
 */
export function fold(selector, summary, content, open = false) {
  const box = h(selector, { open }, h("summary", summary));
  const show = () => append(box, h("div.folded", content()));
  if (open) show();
  else box.addEventListener("toggle", show, { once: true });
  return box;
}

/**
 * A box that is filled once its document has come.
 * @template T
 * @param {Promise<T>} pending
 * @param {(content: T) => Child} draw
 */
export function awaiting(pending, draw) {
  const box = h("div.awaited");
  pending.then(
    (content) => fill(box, draw(content)),
    (error) => fill(box, notice("warning", prose(error.message))),
  );
  return box;
}

/**
 * Adds the first items to `list`, and returns the button that adds more, if there are more.
 * @template T
 * @param {Element} list
 * @param {T[]} items
 * @param {(item: T, index: number) => Child} draw
 * @param {number} size
 */
function paged(list, items, draw, size) {
  let shown = 0;
  const button = h("button.show-more", { onclick: () => grow(Math.max(shown, size)) });
  /** @param {number} by */
  function grow(by) {
    append(
      list,
      items.slice(shown, shown + by).map((item, index) => draw(item, shown + index)),
    );
    shown += by;
    if (shown >= items.length) button.remove();
    else fill(button, `Show more (${number(items.length - shown)} left)`);
  }
  grow(size);
  return shown < items.length && button;
}

/**
 * @template T
 * @param {string} selector
 * @param {T[]} items
 * @param {(item: T, index: number) => Child} draw
 */
export function list(selector, items, draw, size = 200) {
  const box = h(selector);
  return [box, paged(box, items, draw, size)];
}

/**
 * @template T
 * @param {string} selector
 * @param {Child[]} headings
 * @param {T[]} items
 * @param {(item: T, index: number) => Child} draw
 * @param {number} reach The index of an item that must be among the first drawn.
 */
export function table(selector, headings, items, draw, reach = 0) {
  const body = h("tbody");
  const more = paged(body, items, draw, Math.max(reach, 0) + 50);
  return h("div.card", h("div.scroll", h(selector, h("thead", h("tr", headings)), body)), more);
}

/**
 * Names and values. Those with no value are left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs, selector = "dl.facts") {
  const known = pairs.filter(([, value]) => value || value === 0);
  return (
    known.length > 0 &&
    h(
      selector,
      known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    )
  );
}

/**
 * @param {string} title
 * @param {Child} tools
 * @param {Child[]} content
 */
export function section(title, tools, ...content) {
  return h("section", { "aria-label": title }, h("div.section-head", h("h2", title), tools), content);
}

/**
 * @param {string} label
 * @param {Maybe<string>} text
 */
export function labelled(label, text) {
  return text != null && text !== "" && h("div.labelled", h("div.label", label), excerpt(text));
}

/**
 * A sentence, and below it any further lines, which are a program's output.
 * @param {string} text
 */
export function statement(text) {
  const [first] = text.split("\n", 1);
  const rest = text.slice(first.length + 1);
  return [excerpt(first, "div.text"), rest.trim() && excerpt(rest)];
}

/**
 * Our own sentences mark commands with backticks.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

/**
 * @param {string} label
 * @param {[string, string][]} options Values, each with its text.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function picker(label, options, chosen, choose) {
  const select = h(
    "select",
    { "aria-label": label, "data-focus": label },
    options.map(([value, text]) => h("option", { selected: value === chosen }, text)),
  );
  select.addEventListener("change", () => {
    const [place, { selectedIndex }] = [history.state, /** @type {HTMLSelectElement} */ (select)];
    choose(options[selectedIndex][0]);
    // A choice that stays in this view is what Back should restore.
    if (history.state !== place) return;
    select.querySelectorAll("option").forEach((each, at) => (each.defaultSelected = at === selectedIndex));
  });
  return select;
}

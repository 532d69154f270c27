// How one eval did in one experiment: a mark for each attempt, which leads to it.

import { h } from "./dom.js";
import { attemptName, link } from "./route.js";
import { icon, tone } from "./status.js";

const MAX_MARKS = 10;

/** @type {Record<string, string>} */
const OUTCOMES = { p: "passed", f: "failed", e: "errored", s: "skipped", u: "no result" };

/**
 * The attempts that were planned and needed, each with its outcome.
 * @param {Cell} cell
 */
export function attemptsOf([, letters]) {
  return [...letters].flatMap((letter, index) =>
    letter in OUTCOMES ? [{ n: index + 1, outcome: OUTCOMES[letter] }] : [],
  );
}

/**
 * The number of the attempt most worth reading, or 0 if none ran.
 * @param {Cell} cell
 */
export function telling([, letters], preferred = /[fe]/) {
  return letters.search(preferred) + 1 || letters.search(/[pfes]/) + 1;
}

/**
 * @param {Side} side
 * @param {Cell} cell
 */
export function attemptLink(side, cell, n = telling(cell)) {
  return n ? link(`attempt/${attemptName(side, cell[0], n)}`) : link(`eval/${cell[0]}`);
}

/**
 * @param {Side} side
 * @param {Maybe<Cell>} cell
 */
export function marks(side, cell) {
  if (!cell) return h("span.aside", "not included");
  const [id, , passed, counted] = cell;
  const all = attemptsOf(cell);
  // With too many to draw, the first of each outcome stands for the rest.
  const groups =
    all.length > MAX_MARKS
      ? [...Map.groupBy(all, (each) => each.outcome).values()]
      : all.map((each) => [each]);
  return h(
    "span.marks",
    groups.map(([{ n, outcome }, ...alike]) => {
      const title = `${id} in ${side.experiment}, attempt ${n}${alike.length ? ` and ${alike.length} more` : ""}: ${outcome}`;
      const mark = [icon(outcome, false), groups.length < all.length && alike.length + 1];
      return outcome === "no result"
        ? h("span.chip.absent", { title, role: "img", "aria-label": title }, mark)
        : h(
            `a.chip.${tone(outcome)}`,
            { href: attemptLink(side, cell, n), title, "aria-label": title },
            mark,
          );
    }),
    groups.length === all.length && all.length > 1 && counted > 0 && h("span.aside", `${passed}/${counted}`),
  );
}

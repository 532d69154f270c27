// Two sides, eval by eval.

import { load, Unavailable } from "./data.js";
import { difference } from "./difference.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { pairs } from "./pairs.js";
import { changing, linkWith, sideName } from "./route.js";
import { column, markOf, runEntry, runLabel } from "./sides.js";
import { comparedSlices } from "./slices.js";
import { notice } from "./status.js";
import { picker } from "./widgets.js";

/** @typedef {Side & { key: SideName, name: string }} Choice */

/**
 * @param {Index} index
 * @param {SideName} key
 * @returns {Choice}
 */
function choice(index, key) {
  const side = { run: key[0], experiment: runEntry(index, key[0]).experiments[key[1]] };
  return { ...side, key, name: sideName(side) };
}

/**
 * Two experiments if there are two, and otherwise the last two full runs of the one.
 * @param {Index} index
 * @param {Choice[]} all
 */
function defaults(index, all) {
  const latest = index.latest.map((key) => choice(index, key));
  if (latest.length > 1) return latest;
  const older = all.slice(all.findIndex((each) => each.name === latest[0].name) + 1);
  const before = older.find((each) => !markOf(index, each)) ?? older[0];
  return before ? [before, latest[0]] : [latest[0], all[0]];
}

/**
 * What a name may mean, as for `niceeval compare`: an experiment's newest full run, or `RUN[:EXPERIMENT]`.
 * @param {Index} index
 * @param {string} name
 * @returns {Choice[]}
 */
function meanings(index, name) {
  const newest = index.latest.map((key) => choice(index, key)).find((each) => each.experiment === name);
  if (newest) return [newest];
  const [, run, experiment] = /^([^:]*):?(.*)$/s.exec(name) ?? [];
  const { id, experiments } = runEntry(index, run);
  const found = experiments.flatMap((each, at) =>
    !experiment || each === experiment ? [choice(index, [id, at])] : [],
  );
  if (found.length) return found;
  throw new Unavailable(`Run ${id} has no experiment ${experiment}. It has: ${experiments.join(", ")}.`);
}

/**
 * The two sides. A run with several experiments takes the one that the other side names.
 * @param {Index} index
 * @param {Choice[]} all
 * @param {string[]} names
 */
function find(index, all, names) {
  const both = names.map((name) => meanings(index, name));
  return both.map((own, at) => {
    const [name, other] = [names[at], both[1 - at]];
    const meant =
      own.length > 1
        ? own.find((each) => other.length === 1 && each.experiment === other[0].experiment)
        : own[0];
    if (!meant) {
      const ids = own.map((each) => each.experiment);
      throw new Unavailable(
        `${name} has several experiments: ${ids.join(", ")}. Name one, as ${name}:${ids[0]}.`,
      );
    }
    const found = all.find((each) => each.name === meant.name);
    if (found) return found;
    throw new Unavailable(
      `This export compares its ${all.length} newest results, and ${name} is not among them.`,
    );
  });
}

/**
 * The options that choose two sides. Attempt numbers belong to the sides that they were chosen for.
 * @param {Choice} a
 * @param {Choice} b
 */
function between(a, b) {
  return { a: a.name, b: b.name, an: "", bn: "" };
}

/** @type {View} */
export async function compareView({ query }, index) {
  const keys =
    index.comparable ??
    index.runs.flatMap((run) => run.experiments.map((_, place) => /** @type {SideName} */ ([run.id, place])));
  const all = keys.map((key) => choice(index, key));
  const names = ["a", "b"].map((letter, at) => query.get(letter) ?? defaults(index, all)[at].name);
  const [a, b] = find(index, all, names);
  const [comparison, ...columns] = await Promise.all([
    load("compare", ...a.key, ...b.key),
    column(index, a.key),
    column(index, b.key),
  ]);
  const swapped = { ...between(b, a), an: query.get("bn"), bn: query.get("an") };
  const alike = all.flatMap((left) => {
    const right = all.find((each) => each.run === b.run && each.experiment === left.experiment);
    return left.run === a.run && a.run !== b.run && right ? [[left, right]] : [];
  });
  return {
    title: `${a.experiment} and ${b.experiment}`,
    start: query.get("eval") && '[aria-label="Transcripts"]',
    content: [
      h(
        "header.heading",
        h(
          "div",
          h("h1", "Compare"),
          h("p.lead", `Paired on the ${count(comparison.pairs, "eval")} that both have a verdict for`),
        ),
        alike.length > 1 &&
          h(
            "div.chips",
            h("span.label", "In both runs"),
            alike.map(([left, right]) =>
              h(
                "a.button",
                { ...changing(between(left, right)), "aria-current": left === a && right === b && "true" },
                left.experiment,
              ),
            ),
          ),
      ),
      h(
        "div.pickers",
        sidePicker(index, all, a, "A", "Baseline", (side) => between(side, b)),
        h("a.button", { ...changing(swapped), "data-focus": "swap" }, "Swap"),
        sidePicker(index, all, b, "B", "Candidate", (side) => between(a, side)),
      ),
      columns.map(
        ({ summary: { mark } }, at) =>
          mark && notice("warning", h("strong", `${"AB"[at]} is not a full run: `), `${mark}.`),
      ),
      difference(comparison),
      comparedSlices(columns, [a.key, b.key]),
      await pairs(comparison, columns, query),
    ],
  };
}

/**
 * @param {Index} index
 * @param {Choice[]} all
 * @param {Choice} chosen
 * @param {string} letter
 * @param {string} role
 * @param {(side: Choice) => Query} to
 */
function sidePicker(index, all, chosen, letter, role, to) {
  const go = (/** @type {Choice[]} */ found) =>
    location.assign(linkWith(to(found.find((each) => each.run === chosen.run) ?? found[0])));
  const experiments = [...new Set(all.map((each) => each.experiment))].sort();
  const runs = all.filter((each) => each.experiment === chosen.experiment);
  return h(
    "div.side",
    h("span.letter", { title: role }, letter),
    picker(
      `${role} experiment`,
      experiments.map((id) => [id, id]),
      chosen.experiment,
      (id) => go([...meanings(index, id), ...all.filter((each) => each.experiment === id)]),
    ),
    picker(
      `${role} run`,
      runs.map((each) => [each.run, runLabel(runEntry(index, each.run), markOf(index, each))]),
      chosen.run,
      (run) => go(runs.filter((each) => each.run === run)),
    ),
  );
}

// Two sides, eval by eval.

import { load, Unavailable } from "./data.js";
import { difference } from "./difference.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { pairs } from "./pairs.js";
import { link, sideName } from "./route.js";
import { column, runEntry, runLabel } from "./sides.js";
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
  const before = older.find((each) => !runEntry(index, each.run).partial) ?? older[0];
  return before ? [before, latest[0]] : [latest[0], all[0]];
}

/**
 * A side is named `RUN:EXPERIMENT`, or by a run alone, or by an experiment for its newest full run.
 * @param {Index} index
 * @param {Choice[]} all
 * @param {string} name
 */
function find(index, all, name) {
  const meant = index.latest.map((key) => choice(index, key)).find((each) => each.experiment === name);
  const found = all.find((each) => [each.name, each.run].includes(meant?.name ?? name));
  if (found) return found;
  throw new Unavailable(
    index.comparable
      ? `This export compares its ${all.length} newest results, and ${name} is not among them.`
      : `No run has ${name}.`,
  );
}

/** @type {View} */
export async function compareView({ query }, index) {
  const keys =
    index.comparable ??
    index.runs.flatMap((run) => run.experiments.map((_, place) => /** @type {SideName} */ ([run.id, place])));
  const all = keys.map((key) => choice(index, key));
  const [a, b] = ["a", "b"].map((letter, at) =>
    find(index, all, query.get(letter) ?? defaults(index, all)[at].name),
  );
  const [comparison, ...columns] = await Promise.all([
    load("compare", ...a.key, ...b.key),
    column(index, a.key),
    column(index, b.key),
  ]);
  /** @type {(a: Choice, b: Choice) => string} */
  const between = (a, b) => link("compare", { a: a.name, b: b.name });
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
                { href: between(left, right), "aria-current": left === a && right === b && "true" },
                left.experiment,
              ),
            ),
          ),
      ),
      h(
        "div.pickers",
        sidePicker(index, all, a, "A", "Baseline", (side) => between(side, b)),
        h("a.button", { href: between(b, a), "data-focus": "swap" }, "Swap"),
        sidePicker(index, all, b, "B", "Candidate", (side) => between(a, side)),
      ),
      difference(comparison),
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
 * @param {(side: Choice) => string} to
 */
function sidePicker(index, all, chosen, letter, role, to) {
  const go = (/** @type {Choice[]} */ found) =>
    location.assign(to(found.find((each) => each.run === chosen.run) ?? found[0]));
  const experiments = [...new Set(all.map((each) => each.experiment))].sort();
  const runs = all.filter((each) => each.experiment === chosen.experiment);
  return h(
    "div.side",
    h("span.letter", { title: role }, letter),
    picker(
      `${role} experiment`,
      experiments.map((id) => [id, id]),
      chosen.experiment,
      (id) => go([find(index, all, id), ...all.filter((each) => each.experiment === id)]),
    ),
    picker(
      `${role} run`,
      runs.map(({ run }) => [run, runLabel(runEntry(index, run))]),
      chosen.run,
      (run) => go(runs.filter((each) => each.run === run)),
    ),
  );
}

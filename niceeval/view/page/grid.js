// Evals down, experiments across.

import { caseSearch } from "./cases.js";
import { attemptLink, marks } from "./cells.js";
import { h } from "./dom.js";
import { filtered, tagSearch } from "./filter.js";
import { changing, currentRoute } from "./route.js";
import { named } from "./sides.js";
import { section, table } from "./widgets.js";

/** @typedef {{ id: string, cells: Maybe<Cell>[], letters: string }} GridRow */

/**
 * @param {Column[]} columns
 * @returns {GridRow[]} Those with a miss first, and otherwise in the plan's order.
 */
export function gridRows(columns) {
  const rows =
    columns.length > 1
      ? joined(columns)
      : columns[0].cells.map((cell) => ({ id: cell[0], cells: [cell], letters: cell[1] }));
  const missed = (/** @type {GridRow} */ { letters }) => letters.includes("f") || letters.includes("e");
  return rows.filter(missed).concat(rows.filter((row) => !missed(row)));
}

/** @param {Column[]} columns */
function joined(columns) {
  /** @type {Map<string, GridRow>} */
  const rows = new Map();
  columns.forEach((column, at) => {
    for (const cell of column.cells) {
      let row = rows.get(cell[0]);
      if (!row) rows.set(cell[0], (row = { id: cell[0], cells: [], letters: "" }));
      row.cells[at] = cell;
      row.letters += cell[1];
    }
  });
  return [...rows.values()];
}

/**
 * A function from a row to its eval's tags.
 * @param {Column[]} columns
 */
export function tagsIn(columns) {
  return (/** @type {{ id: string }} */ { id }) =>
    columns.find((column) => Object.hasOwn(column.content.tags, id))?.content.tags[id] ?? [];
}

/**
 * The pickers that ask what one experiment misses and another passes.
 * @param {Column[]} columns
 * @returns {import("./filter.js").Condition<GridRow>[]}
 */
function byExperiment(columns) {
  const values = columns.map((column) => column.experiment);
  /** @type {(pattern: RegExp) => (row: GridRow, experiment: string) => boolean} */
  const has = (pattern) => (row, experiment) =>
    pattern.test(row.cells[values.indexOf(experiment)]?.[1] ?? "");
  return [
    { key: "missed", label: "Missed by", values, holds: has(/[fe]/) },
    { key: "passed", label: "Passed by", values, holds: has(/^[s ]*p[ps ]*$/) },
  ];
}

/** @param {Column[]} columns */
export function grid(columns) {
  const tags = tagsIn(columns);
  /** @param {GridRow} row */
  function line({ id, cells }) {
    const asked = columns.findIndex((column) => column.experiment === currentRoute().query.get("missed"));
    const missed = cells[asked] ? asked : cells.findIndex((cell) => cell && /[fe]/.test(cell[1]));
    const at = missed < 0 ? cells.findIndex(Boolean) : missed;
    const cell = /** @type {Cell} */ (cells[at]);
    return h(
      "tr",
      h(
        "th",
        { scope: "row" },
        h("a", { href: attemptLink(columns[at], cell), "data-row": true }, id),
        tags({ id }).map((tag) => h("a.tag", changing({ q: tagSearch(tag) }), tag)),
      ),
      columns.map((column, index) =>
        h("td", { "data-label": column.experiment }, marks(column, cells[index])),
      ),
      h("td.why.wide", { title: cell[4] || null }, cell[4]),
    );
  }
  const headings = [h("th", "Eval"), columns.map((column) => h("th", named(column))), h("th", "First miss")];
  const { tools, results } = filtered({
    items: gridRows(columns),
    hint: "Search evals, cases, tags and reasons",
    text: ({ id, cells }) => [id, ...tags({ id }), ...cells.map((cell) => cell?.[4])].join(" "),
    moreText: caseSearch(columns),
    tags,
    conditions: columns.length > 1 ? byExperiment(columns) : [],
    subsets: {
      failed: (row) => row.letters.includes("f"),
      errored: (row) => row.letters.includes("e"),
      flaky: (row) => row.cells.some((cell) => cell?.[1].includes("p") && cell[1].includes("f")),
      passed: (row) => row.letters.includes("p") && !/[feu]/.test(row.letters),
      skipped: (row) => row.letters.includes("s"),
      "no result": (row) => row.letters.includes("u"),
    },
    draw: (rows) => table("table.grid.stacked", headings, rows, line),
  });
  return section("Evals", tools, results);
}

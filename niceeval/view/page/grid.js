// Evals down, experiments across.

import { attemptLink, marks } from "./cells.js";
import { h } from "./dom.js";
import { filtered } from "./filter.js";
import { named } from "./sides.js";
import { section, table } from "./widgets.js";

/** @typedef {{ id: string, cells: Maybe<Cell>[], letters: string }} GridRow */

/**
 * @param {Column[]} columns
 * @returns {GridRow[]} Those with a miss first, and otherwise in the plan's order.
 */
export function gridRows(columns) {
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
  const { miss = [], rest = [] } = Object.groupBy(rows.values(), (row) =>
    /[fe]/.test(row.letters) ? "miss" : "rest",
  );
  return miss.concat(rest);
}

/** @param {Column[]} columns */
export function grid(columns) {
  const tags = (/** @type {string} */ id) => {
    const known = columns.find((column) => Object.hasOwn(column.content.tags, id));
    return known?.content.tags[id] ?? [];
  };
  /** @param {GridRow} row */
  function line({ id, cells }) {
    const missed = cells.findIndex((cell) => cell && /[fe]/.test(cell[1]));
    const at = missed < 0 ? cells.findIndex(Boolean) : missed;
    const cell = /** @type {Cell} */ (cells[at]);
    return h(
      "tr",
      h(
        "th",
        { scope: "row" },
        h("a", { href: attemptLink(columns[at], cell), "data-row": true }, id),
        tags(id).map((tag) => h("span.tag", tag)),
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
    hint: "Search evals, tags and reasons",
    text: ({ id, cells }) => [id, ...tags(id), ...cells.map((cell) => cell?.[4])].join(" "),
    subsets: {
      failed: (row) => row.letters.includes("f"),
      errored: (row) => row.letters.includes("e"),
      flaky: (row) => row.cells.some((cell) => cell?.[1].includes("p") && cell[1].includes("f")),
      passed: (row) => row.letters.includes("p") && !/[feu]/.test(row.letters),
      skipped: (row) => row.letters.includes("s"),
      unstarted: (row) => row.letters.includes("u"),
    },
    draw: (rows) => table("table.grid.stacked", headings, rows, line),
  });
  return section("Evals", tools, results);
}

// A comparison's evals, flipped ones first, and the two transcripts of the one that is chosen.

import { attemptFacts } from "./attempt.js";
import { caseSearch } from "./cases.js";
import { attemptLink, attemptsOf, marks, telling } from "./cells.js";
import { conversation } from "./conversation.js";
import { load } from "./data.js";
import { h } from "./dom.js";
import { filtered } from "./filter.js";
import { shortRun } from "./format.js";
import { gridRows, tagsIn } from "./grid.js";
import { caveats, reason } from "./reason.js";
import { attemptName, changing, sideName } from "./route.js";
import { marked, named, runLabel } from "./sides.js";
import { badge, icon, notice, tone } from "./status.js";
import { section, table } from "./widgets.js";

/** @type {Record<string, string>} Each change's status, in the order that they are listed. */
const CHANGES = {
  "below its pass rate": "failed",
  regressed: "failed",
  improved: "passed",
  unpaired: "errored",
  "only in A": "unstarted",
  "only in B": "unstarted",
  unchanged: "skipped",
  "not run": "unstarted",
};

const EDITED = "The eval's code or case differs between A and B, so a change may not be the agent's.";

/** @typedef {{ id: string, cells: Maybe<Cell>[], change: string, edited: boolean }} Pair */

/**
 * @param {Comparison} comparison
 * @param {Column[]} columns
 * @returns {Pair[]}
 */
function listed({ broken, edited, regressed, improved, unpaired, onlyA, onlyB }, columns) {
  const changed = new Set(edited);
  const rows = new Map(gridRows(columns).map((row) => [row.id, row]));
  /** @type {[string, string[]][]} */
  const groups = [
    ["below its pass rate", broken],
    ["regressed", regressed.map((flip) => flip.id)],
    ["improved", improved.map((flip) => flip.id)],
    ["unpaired", unpaired],
    ["only in A", onlyA],
    ["only in B", onlyB],
    ["unchanged", [...rows.values()].filter((row) => /[pfe]/.test(row.letters)).map((row) => row.id)],
    ["not run", [...rows.keys()]],
  ];
  return groups.flatMap(([change, ids]) =>
    ids.flatMap((id) => {
      const row = rows.get(id);
      rows.delete(id);
      return row ? [{ ...row, change, edited: changed.has(id) }] : [];
    }),
  );
}

/**
 * @param {Comparison} comparison
 * @param {Column[]} columns
 * @param {URLSearchParams} query
 */
export async function pairs(comparison, columns, query) {
  const all = listed(comparison, columns);
  const asked = query.get("eval");
  const chosen = asked ? all.find((pair) => pair.id === asked) : all[0];
  const [a, b] = columns.map(sideName);
  const twoRuns = columns[0].run !== columns[1].run;
  const row = (/** @type {Pair} */ { id, cells, change, edited }) => {
    const opens = changing({ a, b, eval: id, an: "", bn: "" });
    return h(
      id === chosen?.id ? "tr.chosen" : "tr",
      h(
        "th",
        { scope: "row" },
        h(
          "a",
          { ...opens, "data-row": true, "data-focus": id, "aria-current": id === chosen?.id && "true" },
          id,
        ),
      ),
      h("td.change", badge(CHANGES[change], change), edited && h("span.tag", { title: EDITED }, "edited")),
      columns.map((column, at) => h("td", { "data-label": "AB"[at] }, marks(column, cells[at]))),
    );
  };
  const headings = [
    h("th", "Eval"),
    h("th", "Change"),
    columns.map((column, at) =>
      h("th", `${"AB"[at]}: ${column.experiment}`, twoRuns && ` · ${shortRun(column.run)}`),
    ),
  ];
  const { tools, results } = filtered({
    items: all,
    hint: "Search evals and cases",
    text: (pair) => pair.id,
    moreText: caseSearch(columns),
    tags: tagsIn(columns),
    subsets: {
      ...Object.fromEntries(
        Object.keys(CHANGES).map((change) => [change, (/** @type {Pair} */ pair) => pair.change === change]),
      ),
      edited: (pair) => pair.edited,
    },
    draw: (found) =>
      table(
        "table.pairs.stacked",
        headings,
        found,
        row,
        found.findIndex((each) => each === chosen),
      ),
  });
  const content = chosen
    ? [
        chosen.edited && notice("warning", EDITED),
        h("div.split", await Promise.all(columns.map((column, at) => transcript(column, chosen, at, query)))),
      ]
    : notice("warning", `Neither side has an eval ${asked}.`);
  const transcripts = section("Transcripts", chosen && h("code", chosen.id), h("div.stack", content));
  transcripts.tabIndex = -1;
  return [section("Evals", tools, results), (chosen || asked) && transcripts];
}

/**
 * @param {Column} column
 * @param {Pair} pair
 * @param {number} at 0 for A, 1 for B.
 * @param {URLSearchParams} query
 */
async function transcript(column, { id, cells, change }, at, query) {
  const [letter, key, cell] = ["AB"[at], `${"ab"[at]}n`, cells[at]];
  const ran = cell ? attemptsOf(cell).filter(({ outcome }) => outcome !== "no result") : [];
  const title = [
    h("span.letter", letter),
    h("h3", named(column)),
    h("span.aside", runLabel(column.content)),
    marked(column.summary.mark),
  ];
  if (!cell || !ran.length)
    return h("div.transcript", h("div.title", title), h("p.card.empty", "It has no result here."));
  // The better side shows a pass and the other a miss, so that the two differ as the figures do.
  const better = [["regressed", "below its pass rate"], ["improved"]][at].includes(change);
  const n =
    ran.find((each) => `${each.n}` === query.get(key))?.n ??
    telling(cell, better ? /p/ : cell[1].includes("f") ? /f/ : /e/);
  const attempt = await load("attempt", attemptName(column, id, n));
  const chips = ran.map((each) =>
    h(
      `a.chip.${tone(each.outcome)}`,
      {
        ...changing({ [key]: each.n }),
        "aria-current": each.n === n && "true",
        "aria-label": `Attempt ${each.n} of ${letter}: ${each.outcome}`,
        "data-focus": `${key}${each.n}`,
      },
      icon(each.outcome, false),
      each.n,
    ),
  );
  return h(
    "div.transcript",
    { role: "group", "aria-label": `Transcript ${letter}` },
    h(
      "div.title",
      title,
      badge(attempt.result.outcome),
      ran.length > 1 && h("div.chips", chips),
      h("a.button", { href: attemptLink(column, cell, n) }, "Open"),
    ),
    attemptFacts(attempt),
    conversation(attempt.conversation),
    reason(attempt),
    caveats(attempt),
  );
}

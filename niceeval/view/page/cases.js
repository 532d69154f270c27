// The data of evals' cases, which is fetched only when it is needed.

import { load } from "./data.js";

/**
 * A function from an eval's id to its case in these runs, as text. It is empty for an eval without one.
 * @param {string[]} runs
 */
export async function casesOf(runs) {
  const found = await Promise.all([...new Set(runs)].map((run) => load("cases", run)));
  return (/** @type {string} */ id) =>
    found.flatMap(({ cases }) => (Object.hasOwn(cases, id) ? [cases[id]] : [])).join("\n");
}

/**
 * What lets a table of evals be searched by their cases, if they have any.
 * @param {Column[]} columns
 */
export function caseSearch(columns) {
  const runs = columns.filter((each) => each.content.hasCases).map((each) => each.run);
  const fetchText = async () => {
    const caseOf = await casesOf(runs);
    return (/** @type {{ id: string }} */ row) => caseOf(row.id);
  };
  return runs.length ? fetchText : undefined;
}

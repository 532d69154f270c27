// Pass rates for each value of a case's field or of a tag.

import { load } from "./data.js";
import { fill, h } from "./dom.js";
import { rateWithInterval } from "./experiments.js";
import { count, number, percent, points, UNKNOWN } from "./format.js";
import { currentRoute, remember } from "./route.js";
import { named } from "./sides.js";
import { badge } from "./status.js";
import { awaiting, fold, picker, table } from "./widgets.js";

/** @typedef {(by: string, offered: SliceFields[]) => Promise<Child>} Slicer */

/** @param {Column[]} columns */
export function slices(columns) {
  return sliceFold(columns, async (by, offered) => {
    const pending = columns.map(async ({ run, experiment }, at) =>
      offered[at].fields.includes(by)
        ? (await load("slices", run, by)).slices.filter((each) => each.experiment === experiment)
        : [],
    );
    return sliceTable(by, columns, await Promise.all(pending));
  });
}

/**
 * @param {Column[]} columns A and B.
 * @param {SideName[]} sides
 */
export function comparedSlices(columns, sides) {
  return sliceFold(columns, async (by) =>
    changeTable(by, (await load("compareSlices", ...sides.flat(), by)).slices),
  );
}

/**
 * @param {Column[]} columns
 * @param {Slicer} draw
 */
function sliceFold(columns, draw) {
  const sliceable = columns.some(({ content }) => content.hasCases || Object.keys(content.tags).length);
  const fields = () => Promise.all(columns.map(({ run }) => load("fields", run)));
  const content = () => awaiting(fields(), (found) => chooser(found, draw));
  return (
    sliceable && fold("details.plain.slices", "Pass rates by slice", content, currentRoute().query.has("by"))
  );
}

/**
 * @param {SliceFields[]} offered The fields of each column's run.
 * @param {Slicer} draw
 */
function chooser(offered, draw) {
  const fields = [...new Set(offered.flatMap((each) => each.fields))];
  if (!fields.length) return h("p.remark", "No two cases share a value of a field, and no eval has a tag.");
  const results = h("div");
  const show = (/** @type {string} */ by) =>
    fill(
      results,
      awaiting(draw(by, offered), (drawn) => drawn),
    );
  const chosen = fields.find((each) => each === currentRoute().query.get("by")) ?? fields[0];
  show(chosen);
  const choose = (/** @type {string} */ by) => {
    remember({ by });
    show(by);
  };
  /** @type {[string, string][]} */
  const options = fields.map((each) => [each, `By ${each}`]);
  return [h("div", picker("Slice by", options, chosen, choose)), results];
}

/**
 * @param {string} by
 * @param {Column[]} columns
 * @param {Slice[][]} found The slices of each column.
 */
function sliceTable(by, columns, found) {
  const all = found.flat();
  const row = (/** @type {string} */ value) =>
    h(
      "tr",
      h("th", { scope: "row" }, value),
      columns.map((column, at) => {
        const slice = found[at].find((each) => each.value === value);
        const content = slice ? figures(slice, column) : h("span.aside", "not included");
        return h("td.wide", { "data-label": column.experiment }, content);
      }),
    );
  const headings = [h("th", by), columns.map((column) => h("th", named(column)))];
  const which = all.some((each) => each.standsOut) ? "Only a marked slice differs" : "No slice differs";
  return [
    table("table.sliced.stacked", headings, [...new Set(all.map((each) => each.value))], row),
    h("p.remark", `${which} from the other evals by more than chance explains among all the slices.`),
  ];
}

/**
 * @param {string} by
 * @param {SliceChange[]} changes
 */
function changeTable(by, changes) {
  const labels = ["Evals", "A", "B", "B − A, points", "95% interval", "Regressed", "Improved"];
  const row = (/** @type {SliceChange} */ { value, passRate: rate, regressed, improved, standsOut }) =>
    h(
      "tr",
      h(
        "th",
        { scope: "row" },
        h("div.chips", value, standsOut && badge(standsOut === "worse" ? "failed" : "passed", standsOut)),
      ),
      [
        number(rate?.evals ?? 0),
        percent(rate?.a),
        percent(rate?.b),
        rate ? h("strong", points(rate.difference)) : UNKNOWN,
        rate?.interval ? `${points(rate.interval.low)} to\u00a0${points(rate.interval.high)}` : UNKNOWN,
        number(regressed),
        number(improved),
      ].map((text, at) => h("td.figure", { "data-label": labels[at] }, text)),
    );
  const headings = [h("th", by), labels.map((text) => h("th.figure", text))];
  const which = changes.some((each) => each.standsOut) ? "Only a marked slice" : "No slice";
  return [
    table("table.stacked", headings, changes, row),
    h("p.remark", `${which} changed by more than chance explains among all the slices.`),
  ];
}

/**
 * @param {Slice} slice
 * @param {Column} column
 */
function figures({ passRate, interval, evals, errored, standsOut }, { series }) {
  return [
    rateWithInterval(passRate, interval, series),
    h(
      "div.chips.aside",
      count(evals, "eval"),
      errored > 0 && `, ${number(errored)} errored`,
      standsOut && badge(standsOut === "lower" ? "failed" : "passed", standsOut),
    ),
  ];
}

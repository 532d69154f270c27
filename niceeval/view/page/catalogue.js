// The suite's evals, whether or not they have run, and the page of one eval.

import { casesOf } from "./cases.js";
import { marks } from "./cells.js";
import { load, Unavailable } from "./data.js";
import { h } from "./dom.js";
import { filtered, tagSearch } from "./filter.js";
import { count, percent } from "./format.js";
import { link } from "./route.js";
import { LEFT_OUT, marked, markOf, named, runEntry, runLabel, series } from "./sides.js";
import { markedSources } from "./source.js";
import { badge, notice } from "./status.js";
import { awaiting, labelled, section, table } from "./widgets.js";

/** @param {CatalogueEntry} entry */
function tags({ tags, removed }) {
  return [
    tags.map((tag) => h("a.tag", { href: link("evals", { q: tagSearch(tag) }) }, tag)),
    removed && badge("skipped", "no longer in the suite"),
  ];
}

/**
 * @param {Index} index
 * @param {LastResult} last
 */
function lastMarks(index, last) {
  const edited =
    last.edited && h("span.tag", { title: "The eval has changed since this result" }, "edited since");
  return h("span.chips", marks(last, last.cell), edited, marked(markOf(index, last)));
}

/** @type {View} */
export async function catalogueView(_, index) {
  const unrun = index.selection ? LEFT_OUT : "never run";
  const { evals } = await load("catalogue");
  const row = (/** @type {CatalogueEntry} */ entry) =>
    h(
      "tr",
      h(
        "th",
        { scope: "row" },
        h("a", { href: link(`eval/${entry.id}`), "data-row": true }, entry.id),
        tags(entry),
        h("div.description", entry.description.split("\n\n")[0]),
      ),
      h("td.wide", h("code.aside", `${entry.file}:${entry.line}`)),
      h(
        "td.wide",
        entry.last.length
          ? h(
              "div.last",
              entry.last.map((last) => [
                named({ ...last, series: series(index, last.experiment) }),
                lastMarks(index, last),
              ]),
            )
          : badge("unstarted", unrun),
      ),
    );
  const headings = ["Eval", "Source", "Last results"].map((text) => h("th", text));
  const { tools, results } = filtered({
    items: evals,
    hint: "Search evals, cases and tags",
    text: (each) => [each.id, each.description, each.file, ...each.tags].join(" "),
    moreText: async () => {
      const caseOf = await casesOf(evals.flatMap((each) => each.caseRun ?? []));
      return (each) => caseOf(each.id);
    },
    tags: (each) => each.tags,
    subsets: {
      missed: (each) => each.last.some(({ cell }) => /[fe]/.test(cell[1])),
      [unrun]: (each) => !each.last.length,
      removed: (each) => each.removed,
    },
    draw: (found) => table("table.catalogue.stacked", headings, found, row),
  });
  const lead = `${count(evals.filter((each) => !each.removed).length, "eval")} in the suite, as of its newest run`;
  return {
    title: "Evals",
    content: [h("header.heading", h("div", h("h1", "Evals"), h("p.lead", lead)), tools), results],
  };
}

/** @type {View} */
export async function evalView({ parts }, index) {
  const id = parts.join("/");
  const entry = (await load("catalogue")).evals.find((each) => each.id === id);
  if (!entry)
    throw new Unavailable(index.selection ? `Eval ${id} is ${LEFT_OUT}.` : `No run knows of an eval ${id}.`);
  const sources = await load("sources", entry.run);
  const files = markedSources(sources, entry, []);
  const headings = ["Experiment", "Run", "Attempts", "First miss"].map((text) => h("th", text));
  const row = (/** @type {CatalogueEntry["last"][0]} */ last) =>
    h(
      "tr",
      h("th", { scope: "row" }, named({ ...last, series: series(index, last.experiment) })),
      h("td", h("a", { href: link("", { run: last.run }) }, runLabel(runEntry(index, last.run)))),
      h("td", lastMarks(index, last)),
      h("td.why.wide", last.cell[4]),
    );
  return {
    title: id,
    content: [
      h(
        "div.crumbs",
        h("nav", { "aria-label": "Place" }, h("a", { href: link("evals") }, "Evals"), h("span", entry.file)),
      ),
      h(
        "header.heading",
        h(
          "div",
          h(
            "div.title",
            h("h1", id),
            tags(entry),
            entry.passRate !== undefined && h("span.tag", `needs ${percent(entry.passRate)}`),
          ),
          h("p.lead", entry.description),
        ),
      ),
      entry.last.some((last) => last.edited) &&
        notice(
          "warning",
          h("strong", "This eval has changed since it ran. "),
          "The source below is the newest. An attempt shows the source that it ran with.",
        ),
      section(
        "Last results",
        null,
        entry.last.length
          ? table("table.stacked", headings, entry.last, row)
          : h(
              "p.card.empty",
              index.selection ? `Its results, if it has any, are ${LEFT_OUT}.` : "It has never run.",
            ),
      ),
      entry.caseRun && awaiting(casesOf([entry.caseRun]), (caseOf) => labelled("Case", caseOf(id))),
      section(
        "Source",
        null,
        files.length ? files : notice("warning", sources.notice ?? "Its source was not stored."),
      ),
      labelled("Metadata", entry.metadata),
    ],
  };
}

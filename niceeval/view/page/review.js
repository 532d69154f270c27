// The review queue: one verdict at a time, with what it rests on.

import { assertionList } from "./assertions.js";
import { conversation } from "./conversation.js";
import { load } from "./data.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { readOnly, verdictRow } from "./labels.js";
import { link } from "./route.js";
import { runEntry, runLabel } from "./sides.js";
import { notice } from "./status.js";
import { labelled, picker, prose, section } from "./widgets.js";

/** @type {[string, string][]} */
const KINDS = [
  ["judges", "Judges' verdicts"],
  ["attempts", "Whole attempts"],
];
/** @type {[string, string][]} */
const OUTCOMES = [
  ["", "Passed and failed"],
  ["passed", "Passed"],
  ["failed", "Failed"],
];

/** @type {View} */
export async function reviewView({ parts: [position], query }, index) {
  const run = runEntry(index, query.get("run") ?? "latest").id;
  const queue = await load("queue", run);
  const of =
    query.get("of") ?? (queue.items.some(([, assertion]) => assertion !== null) ? "judges" : "attempts");
  const show = query.get("show") ?? "";
  const items = queue.items.filter(
    ([, assertion, outcome]) => (assertion === null) === (of === "attempts") && (!show || outcome === show),
  );
  const open = items.flatMap(([, , , right], at) => (right === null ? [at] : []));
  const at = position === undefined ? (open[0] ?? -1) : Number(position) - 1;
  /** @type {(to: Maybe<number | string>, changes?: Query) => string} */
  const address = (to, changes) => link(to ? `review/${to}` : "review", { run, of, show, ...changes });
  /** @type {(name: string) => (value: string) => void} */
  const choose = (name) => (value) => location.assign(address(null, { [name]: value }));
  /** @type {(to: number, text: string, key: string) => Child} */
  const step = (to, text, key) =>
    items[to] && h("a.button", { href: address(to + 1), "aria-keyshortcuts": key }, text, h("kbd", key));
  const next = open.find((each) => each > at) ?? open.find((each) => each < at);
  const wrong = items.filter(([, , , right]) => right === false).length;
  /** @type {[string, string][]} */
  const runs = index.runs.map((each) => [each.id, runLabel(each, each.marks.find(Boolean))]);
  const tally = `${number(items.length - open.length)} of ${count(items.length, "verdict")} labelled`;
  const steps = items[at]
    ? [step(at - 1, "Previous", "p"), step(at + 1, "Next", "n")]
    : step(0, "First", "n");
  const onward = () => location.assign(address(next === undefined ? "end" : next + 1));
  return {
    title: "Review",
    content: [
      h(
        "header.heading",
        h("div", h("h1", "Review"), h("p.lead", `${tally}, ${number(wrong)} wrong`)),
        h(
          "div.tools",
          picker("Run", runs, run, choose("run")),
          picker("Verdicts", KINDS, of, choose("of")),
          picker("Outcome", OUTCOMES, show, choose("show")),
          steps,
        ),
      ),
      queue.notices.map((text) => notice("warning", text)),
      readOnly(),
      items[at]
        ? await entry(run, items[at], at, onward)
        : h("p.card.empty", ending(items.length, open.length)),
    ],
  };
}

/**
 * @param {number} size
 * @param {number} open
 */
function ending(size, open) {
  if (!size) return "This run has no such verdict.";
  return open ? "The queue ends here." : prose("All are labelled. `niceeval calibrate` sums them up.");
}

/**
 * @param {string} run
 * @param {Queue["items"][0]} item
 * @param {number} at
 * @param {() => void} then
 */
async function entry(run, [name, assertion], at, then) {
  const { result, reviews, judges, notices, conversation: blocks } = await load("attempt", run, name);
  const review = reviews.find((each) => each.assertion === assertion);
  const shown = assertion === null ? result.assertions : [result.assertions[assertion]];
  const question = assertion === null ? null : judges[shown[0].judgeCall ?? -1]?.question;
  const material = question
    ? h(
        "div.card.panel",
        labelled("The judge was asked", question.criterion),
        labelled("The agent was asked", question.prompt),
        labelled("What is judged", question.material),
      )
    : h("div", conversation(blocks));
  return section(
    `Verdict ${number(at + 1)}`,
    h("a", { href: link(`attempt/${run}/${name}`) }, name),
    h(
      "div.stack",
      notices.map((text) => notice("warning", text)),
      review && h("div.card.panel", verdictRow({ run, attempt: name }, result, review, { keys: true, then })),
      h(
        "div.split",
        material,
        h("div.stack", shown.length > 0 && h("div.card", assertionList(shown, judges))),
      ),
    ),
  );
}

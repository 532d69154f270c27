// Assertions, with what was wanted beside what happened.

import { h } from "./dom.js";
import { apart, number } from "./format.js";
import { badge, icon, tone } from "./status.js";
import { excerpt, facts, fold, labelled, list, statement } from "./widgets.js";

export const WORST_FIRST = ["failed", "unavailable", "unverified", "passed"];

/** @param {Assertion} assertion */
export function statusOf(assertion) {
  return assertion.outcome === "passed" && assertion.unverified ? "unverified" : assertion.outcome;
}

/**
 * The score and the score that was needed, unless it is a plain yes or no.
 * @param {Assertion} assertion
 */
export function grade({ score, threshold, defaultThreshold, outcome, judgeCall }) {
  const between = score !== null && score !== 0 && score !== 1;
  const needed = threshold ?? defaultThreshold ?? (between && outcome === "failed" ? 1 : undefined);
  if (score === null) return needed === undefined ? [] : [`needs ${number(needed)}`];
  if (needed === undefined) return between || judgeCall !== undefined ? [`score ${number(score)}`] : [];
  const [got, least] = apart(score, needed);
  return [`score ${got}`, `needs ${least}`];
}

/**
 * @param {Assertion} assertion
 * @param {JudgeCall[]} judges
 */
function assertionRow(assertion, judges) {
  const status = statusOf(assertion);
  const judge = assertion.judgeCall === undefined ? undefined : judges[assertion.judgeCall];
  const { points } = assertion;
  const tags = [
    assertion.group,
    assertion.severity === "soft" && "soft",
    assertion.optional && "optional",
    ...grade(assertion),
    points !== undefined && `worth ${number(points)}`,
  ];
  return h(
    `div.assertion.${tone(status)}`,
    icon(status, status === "passed"),
    h(
      "div",
      h(
        "div.assertion-head",
        assertion.label && h("strong", assertion.label),
        h("code", assertion.call ?? assertion.name),
        status !== "passed" && h("span.state", status),
        tags.map((tag) => tag && h("span.tag", tag)),
        h("span.aside", assertion.location, assertion.calledFrom && `, from ${assertion.calledFrom}`),
      ),
      explanation(assertion),
      judge && judgeCall(judge, assertion.detail),
    ),
  );
}

/** @param {Assertion} assertion */
function explanation(assertion) {
  const { detail, expected, actual } = assertion;
  return [
    detail && (assertion.judgeCall === undefined ? statement(detail) : excerpt(detail, "div.text")),
    statusOf(assertion) === "unverified" &&
      h(
        "p.remark",
        "It rests on something being absent, and the adapter did not say that it reports everything.",
      ),
    (expected !== undefined || actual !== undefined) &&
      h("div.versus", labelled("Expected", expected), labelled("Actual", actual)),
  ];
}

/**
 * @param {JudgeCall} judge
 * @param {Maybe<string>} shown What the assertion has already said.
 */
function judgeCall(judge, shown) {
  const fresh = (/** @type {Maybe<string>} */ text) => text && !shown?.includes(text) && text;
  const summary = `Judged by ${judge.model ?? "a model"}${judge.reused ? ", in an earlier run" : ""}`;
  return [
    [fresh(judge.reasoning), fresh(judge.error)].map((text) => text && excerpt(text, "div.text")),
    judge.claims && list("div.assertions", judge.claims, claimRow),
    fold("details.plain", summary, () => [
      facts([
        ["Kind", judge.question.kind],
        ["Choice", judge.choice],
        ["Files not seen", judge.unseen?.join(", ")],
      ]),
      labelled("Criterion", judge.question.criterion),
      labelled("Prompt", judge.question.prompt),
      labelled("Material", judge.question.material),
      labelled("Raw reply", judge.raw),
    ]),
  ];
}

/** @param {Claim} claim */
function claimRow(claim) {
  const status = claim.holds ? "passed" : "failed";
  return h(
    `div.assertion.claim.${tone(status)}`,
    icon(status, true),
    h("div", excerpt(claim.text, "div.text"), claim.reason && h("p.remark", claim.reason)),
  );
}

/**
 * @param {Assertion[]} assertions
 * @param {JudgeCall[]} judges
 */
export function assertionList(assertions, judges) {
  return list("div.assertions", assertions, (each) => assertionRow(each, judges));
}

/**
 * How many there are of each status.
 * @param {Assertion[]} assertions
 */
export function tally(assertions) {
  return WORST_FIRST.map((status) => {
    const size = assertions.filter((each) => statusOf(each) === status).length;
    return size > 0 && badge(status, `${number(size)} ${status}`);
  });
}

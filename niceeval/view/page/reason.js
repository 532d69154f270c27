// Why an attempt ended as it did: the first thing that its page says.

import { assertionList } from "./assertions.js";
import { h } from "./dom.js";
import { notice, tone } from "./status.js";
import { excerpt, fold, statement } from "./widgets.js";

/** @type {Record<string, string>} */
const TITLES = { failed: "Why it failed", errored: "Why there is no verdict", skipped: "Why it was skipped" };

/** @param {Attempt} attempt */
export function reason({ result, decisive, judges, classification }) {
  if (result.outcome === "passed") return null;
  const causes = result.assertions.filter(
    (each, index) => decisive.includes(index) || (each.outcome === "unavailable" && !each.optional),
  );
  // Such an error only names the unavailable assertions, which are listed in full.
  const text = result.errorKind === "evidence" && causes.length ? null : (result.error ?? result.skipReason);
  return h(
    `section.card.reason.${tone(result.outcome)}`,
    { "aria-label": TITLES[result.outcome] },
    h("header", h("h2", TITLES[result.outcome]), result.errorKind && h("span.tag", result.errorKind)),
    text && h("div.cause.stack", statement(text)),
    result.stack &&
      h(
        "div.cause",
        fold("details.plain", "Stack", () => excerpt(result.stack ?? "")),
      ),
    assertionList(causes, judges),
    !text && !causes.length && h("p.cause.remark", "No reason was recorded."),
    classification && h("div.cause.classification", classified(classification)),
  );
}

/** @param {Classification} classification */
function classified({ category, by, model, reason }) {
  const origin = by === "rule" ? "by rule" : `model-labelled${model ? ` by ${model}` : ""}`;
  return [h("strong", `Cause: ${category}`), h("span.tag", origin), h("span.text", reason)];
}

/**
 * What qualifies the verdict or the evidence.
 * @param {Attempt} attempt
 */
export function caveats({ result, notices }) {
  return [
    [...notices, ...(result.warnings ?? [])].map((text) => notice("warning", text)),
    result.altered &&
      notice("note", "A value was masked or cut when it was stored. Assertions saw it whole."),
  ];
}

// Why an attempt ended as it did: the first thing that its page says.

import { assertionList } from "./assertions.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { sourceLine } from "./source.js";
import { notice, tone } from "./status.js";
import { excerpt, fold, list, statement } from "./widgets.js";

/** @type {Record<string, string>} */
const TITLES = { failed: "Why it failed", errored: "Why there is no verdict", skipped: "Why it was skipped" };

/**
 * @param {Try & { classification?: Maybe<Classification> }} shown
 * @param {Sources} [sources] With these, it quotes the eval's line where no assertion names that.
 */
export function reason({ result, decisive, judges, classification }, sources) {
  if (result.outcome === "passed") return null;
  const causes = decisive.map((index) => result.assertions[index]);
  const place = result.errorLocations?.[0] ?? causes.find((each) => each.calledFrom)?.calledFrom;
  const line = sources && sourceLine(sources, place, result.outcome);
  // Such an error only names the unavailable assertions, which are listed in full.
  const text = result.errorKind === "evidence" && causes.length ? null : (result.error ?? result.skipReason);
  return h(
    `section.card.reason.${tone(result.outcome)}`,
    { "aria-label": TITLES[result.outcome] },
    h("header", h("h2", TITLES[result.outcome]), result.errorKind && h("span.tag", result.errorKind)),
    line && h("div.cause", line),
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

/** @param {AttemptResult} result */
function refusals({ refusedConnections = [] }) {
  const lines = refusedConnections.map(({ host, port, count: times, by, reason }) =>
    h(
      "div",
      h("code", port ? `${host}:${port}` : host),
      ` by the ${by}, ${count(times, "time")}`,
      reason && `: ${reason}`,
    ),
  );
  return (
    lines.length > 0 &&
    notice(
      "rejected",
      h("strong", "Connections that the sandbox refused"),
      list("div", lines, (each) => each, 8),
    )
  );
}

/**
 * What qualifies the verdict or the evidence.
 * @param {Try} shown
 */
export function caveats({ result, notices }) {
  return [
    [...notices, ...(result.warnings ?? [])].map((text) => notice("warning", text)),
    refusals(result),
    result.altered &&
      notice("note", "A value was masked or cut when it was stored. Assertions saw it whole."),
  ];
}

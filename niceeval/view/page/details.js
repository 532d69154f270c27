// An attempt's logs, and all that is known of how it was set up and what it used.

import { load } from "./data.js";
import { h } from "./dom.js";
import { atLeast, cost, date, number, tokens } from "./format.js";
import { link } from "./route.js";
import { awaiting, excerpt, facts, fold, labelled, list } from "./widgets.js";

/** @param {LogLine[]} lines */
export function logs(lines) {
  return h(
    "div.card",
    list("div.logs", lines, ({ time, source, text }) =>
      h(
        "div.log",
        h(
          "time.aside",
          { title: time },
          new Date(time).toLocaleTimeString("en-GB", {
            fractionalSecondDigits: 3,
            hour: "2-digit",
            minute: "2-digit",
            second: "2-digit",
          }),
        ),
        h("span.tag", source),
        excerpt(text, "code"),
      ),
    ),
  );
}

/**
 * @param {string} title
 * @param {Child} content
 */
function panel(title, content) {
  return content ? h("section.card.panel", h("h2.minor", title), content) : null;
}

/**
 * @param {Maybe<Usage>} usage
 * @returns {[string, Child][]}
 */
function usageFacts(usage) {
  if (!usage) return [];
  return [
    ["Input tokens", tokens(usage.inputTokens)],
    ["Output tokens", tokens(usage.outputTokens)],
    ["Read from cache", tokens(usage.cacheReadTokens)],
    ["Written to cache", tokens(usage.cacheWriteTokens)],
    ["Requests", usage.requests],
  ];
}

/**
 * @param {string} run
 * @param {Attempt} attempt
 * @param {Try} shown
 */
export function details(run, { plan }, { result, manifest, behaviour }) {
  const setup = facts([
    ["Agent", [result.agent, result.agentVersion].filter(Boolean).join(" ")],
    ["Adapter", plan.adapter && h("code", plan.adapter)],
    ["Model", result.model],
    ["Reasoning effort", plan.reasoningEffort],
    ["Flags", plan.flags && h("code", plan.flags)],
    ["Started", result.startedAt && date(result.startedAt)],
    [
      "Reused from",
      result.reusedFrom && h("a", { href: link("", { run: result.reusedFrom }) }, result.reusedFrom),
    ],
    ["Folder", h("code", result.artifactsDir)],
  ]);
  const metrics = Object.entries(result.metrics).map(
    ([name, value]) =>
      /** @type {[string, Child]} */ ([name, `${number(value)} ${result.metricUnits?.[name] ?? ""}`]),
  );
  return h(
    "div.panels",
    panel("Setup", setup),
    panel(result.retried ? "Usage, over all tries" : "Usage", facts(usageFacts(result.usage))),
    panel(
      "Judges' usage",
      result.judgeUsage &&
        facts([
          ...usageFacts(result.judgeUsage),
          ["Cost", atLeast(cost(result.judgeCostUSD), result.judgeCostComplete !== false)],
        ]),
    ),
    panel(
      "Simulated user's usage",
      result.userUsage &&
        facts([
          ["Model", result.userModel],
          ...usageFacts(result.userUsage),
          ["Cost", atLeast(cost(result.userCostUSD), result.userCostComplete !== false)],
        ]),
    ),
    panel("Metrics", facts(metrics)),
    panel("Manifest", manifest && excerpt(manifest)),
    panel("Behaviour", behaviour && excerpt(behaviour)),
    fold("details.card.file", h("h3", "What the adapters printed, over the whole run"), () =>
      awaiting(load("adapters", run), ({ logs }) =>
        logs.length ? logs.map(([name, text]) => labelled(name, text)) : h("p.remark", "Nothing was stored."),
      ),
    ),
  );
}

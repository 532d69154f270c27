// One attempt: the reason first, then the evidence.

import { artifacts } from "./artifacts.js";
import { assertionList, tally } from "./assertions.js";
import { conversation } from "./conversation.js";
import { load } from "./data.js";
import { details, logs } from "./details.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { atLeast, cost, date, duration, number, shortRun, tokens } from "./format.js";
import { caveats, reason } from "./reason.js";
import { attemptName, currentRoute, link, linkWith, sideName } from "./route.js";
import { marked, markOf, runEntry } from "./sides.js";
import { markedSources } from "./source.js";
import { badge, icon, notice, tone } from "./status.js";
import { trace } from "./trace.js";
import { facts, picker } from "./widgets.js";

/** @type {View} */
export async function attemptView({ parts: [runName, ...rest], query }, index) {
  const entry = runEntry(index, runName);
  const run = entry.id;
  const name = rest.join("/");
  const [attempt, sources] = await Promise.all([load("attempt", run, name), load("sources", run)]);
  const { result } = attempt;
  const earlier = attempt.tries[Number(query.get("try")) - 1];
  const evidence = earlier ?? attempt;
  const assertions = earlier ? [] : result.assertions;
  const files = earlier ? [] : attempt.artifacts;
  /** @type {[string, number | null, () => Child][]} */
  const panes = [
    ["conversation", null, () => transcript(attempt, evidence, sources, assertions)],
    ["assertions", assertions.length, () => h("div.card", assertionList(assertions, attempt.judges))],
    ["diff", evidence.diff.length, () => diff(evidence.diff)],
    ["trace", evidence.trace.length, () => trace(evidence.trace)],
    ["logs", evidence.logs.length, () => logs(evidence.logs)],
    ["artifacts", files.length, () => artifacts(run, name, files)],
    ["details", null, () => details(run, attempt, evidence)],
  ];
  const tabs = panes.filter(([, size]) => size !== 0);
  const [chosen, , draw] = tabs.find(([tab]) => tab === query.get("tab")) ?? tabs[0];
  return {
    title: result.id,
    content: [
      heading(index, entry, attempt),
      reason(attempt),
      caveats(attempt),
      h(
        "div.tabs",
        h(
          "nav",
          { "aria-label": "Evidence" },
          tabs.map(([tab, size]) =>
            h(
              "a",
              { href: linkWith({ tab }), "aria-current": tab === chosen && "true", "data-focus": tab },
              tab,
              size && h("span.count", number(size)),
            ),
          ),
        ),
        tryPicker(attempt, earlier ? (query.get("try") ?? "") : ""),
      ),
      earlier && [
        notice("warning", h("strong", "This try was given up. "), earlier.reason),
        earlier.notices.map((text) => notice("warning", text)),
      ],
      draw(),
    ],
  };
}

/**
 * @param {Attempt} attempt
 * @param {Evidence} evidence
 * @param {Sources} sources
 * @param {Assertion[]} assertions
 */
function transcript(attempt, evidence, sources, assertions) {
  const files = markedSources(sources, attempt.eval, assertions);
  const beside = files.length
    ? files
    : assertions.length > 0 && h("div.card", assertionList(assertions, attempt.judges));
  return h(
    "div.split",
    h("div", conversation(evidence.conversation)),
    h("div.stack.beside", sources.notice && notice("warning", sources.notice), beside),
  );
}

/** @param {Attempt} attempt */
export function attemptFacts({ result, tokens: total }) {
  const score =
    result.score !== null && [result.score, result.maxScore ?? []].flat().map(number).join(" of ");
  return facts(
    [
      ["Score", score],
      ["Time", duration(result.durationMs)],
      ["Tokens", atLeast(tokens(total), result.usageComplete !== false)],
      ["Cost", atLeast(cost(result.estimatedCostUSD), result.costComplete !== false)],
      ["Model", result.model],
    ],
    "dl.figures",
  );
}

/**
 * @param {Index} index
 * @param {Index["runs"][0]} entry
 * @param {Attempt} attempt
 */
function heading(index, { id: run, startedAt, experiments }, attempt) {
  const { result, siblings } = attempt;
  const side = { run, experiment: result.experiment };
  const kept = { tab: currentRoute().query.get("tab") };
  /** @type {(name: Maybe<string>, text: string, key: string) => Child} */
  const step = (name, text, key) =>
    name &&
    h(
      "a.button",
      { href: link(`attempt/${run}/${name}`, kept), "aria-keyshortcuts": key },
      text,
      h("kbd", key),
    );
  const comparable = experiments.filter(
    (_, place) => index.comparable?.some((each) => each[0] === run && each[1] === place) ?? true,
  );
  const versus =
    comparable.includes(result.experiment) && attempt.rivals.find((each) => comparable.includes(each));
  const compared = versus && {
    a: sideName({ run, experiment: versus }),
    b: sideName(side),
    eval: result.id,
    bn: result.attempt,
  };
  const others = siblings.map(([n, outcome]) =>
    h(
      `a.chip.${tone(outcome)}`,
      {
        href: link(`attempt/${attemptName(side, result.id, n)}`, kept),
        "aria-current": n === result.attempt && "true",
        "aria-label": `Attempt ${n}: ${outcome}`,
      },
      icon(outcome, false),
      n,
    ),
  );
  return [
    h(
      "div.crumbs",
      h(
        "nav",
        { "aria-label": "Place" },
        h("a", { href: link("", { run }) }, `Run ${shortRun(run)}, ${date(startedAt)}`),
        h("span", result.experiment, " ", marked(markOf(index, side))),
        attempt.eval && h("a", { href: link(`eval/${result.id}`) }, result.id),
        h("span", `attempt ${result.attempt}`),
      ),
      h(
        "div.tools",
        compared && h("a.button.rival", { href: link("compare", compared) }, `Compare with ${versus}`),
        step(attempt.previousMiss, "Previous miss", "p"),
        step(attempt.nextMiss, "Next miss", "n"),
      ),
    ),
    h(
      "header.heading",
      h(
        "div",
        h("div.title", h("h1", result.id), badge(result.outcome)),
        attempt.eval?.description && h("p.lead", attempt.eval.description),
      ),
      attemptFacts(attempt),
    ),
    h(
      "div.strip",
      result.assertions.length > 0 && h("div.chips", h("span.label", "Assertions"), tally(result.assertions)),
      siblings.length > 1 && h("div.chips", h("span.label", "Attempts"), others),
    ),
  ];
}

/**
 * @param {Attempt} attempt
 * @param {string} chosen
 */
function tryPicker({ tries }, chosen) {
  /** @type {[string, string][]} */
  const options = tries.map((_, index) => [`${index + 1}`, `Try ${index + 1}, given up`]);
  options.push(["", `Try ${tries.length + 1}, the last`]);
  return tries.length > 0 && picker("Try", options, chosen, (n) => location.assign(linkWith({ try: n })));
}

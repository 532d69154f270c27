// One attempt: the reason first, then the evidence.

import { artifacts } from "./artifacts.js";
import { assertionList, tally } from "./assertions.js";
import { conversation } from "./conversation.js";
import { load } from "./data.js";
import { details, logs } from "./details.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { spend } from "./experiments.js";
import { atLeast, cost, date, duration, number, shortRun, tokens } from "./format.js";
import { reviewPanel } from "./labels.js";
import { isRunning } from "./live.js";
import { caveats, reason } from "./reason.js";
import { attemptName, currentRoute, link, linkWith, sideName } from "./route.js";
import { marked, markOf, runEntry } from "./sides.js";
import { markedSources, marksOf } from "./source.js";
import { badge, icon, notice, tone } from "./status.js";
import { trace } from "./trace.js";
import { excerpt, facts, picker } from "./widgets.js";

const MAX_REWARDS = 4;

/** @type {View} */
export async function attemptView({ parts: [runName, ...rest], query }, index) {
  const entry = runEntry(index, runName);
  const run = entry.id;
  const name = rest.join("/");
  const [attempt, sources] = await Promise.all([load("attempt", run, name), load("sources", run)]);
  const { result } = attempt;
  const earlier = attempt.tries[Number(query.get("try")) - 1];
  const evidence = earlier ?? attempt;
  const { assertions } = evidence.result;
  /** @type {[string, number | null, () => Child][]} */
  const panes = [
    ["conversation", null, () => transcript(attempt, evidence, sources)],
    ["assertions", assertions.length, () => h("div.card", assertionList(assertions, evidence.judges))],
    ["diff", evidence.diff.length, () => diff(evidence.diff)],
    ["trace", evidence.trace.length, () => trace(evidence.trace)],
    ["logs", evidence.logs.length, () => logs(evidence.logs)],
    ["artifacts", evidence.artifacts.length, () => artifacts(run, evidence.artifacts)],
    ["case", attempt.case === null ? 0 : null, () => h("div.card.panel", excerpt(attempt.case ?? ""))],
    ["details", null, () => details(run, attempt, evidence)],
  ];
  const tabs = panes.filter(([, size]) => size !== 0);
  const [chosen, , draw] = tabs.find(([tab]) => tab === query.get("tab")) ?? tabs[0];
  return {
    title: result.id,
    provisional: !attempt.settled,
    content: [
      heading(index, entry, attempt, evidence),
      !attempt.settled &&
        isRunning(run) &&
        notice(
          "note",
          "The run is going on, and a new try may replace this result. ",
          h("a", { href: link(`live/${run}/${name}`) }, "Follow it"),
        ),
      earlier &&
        notice(
          "warning",
          h("strong", "This try was given up. "),
          `The attempt then ${result.outcome === "skipped" ? "was skipped" : result.outcome}.`,
        ),
      reason(evidence, sources),
      caveats(evidence),
      !earlier && reviewPanel(run, attempt),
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
      h("h2.spoken", chosen),
      draw(),
    ],
  };
}

/**
 * @param {Attempt} attempt
 * @param {Try} shown
 * @param {Sources} sources
 */
function transcript(attempt, { result, judges, conversation: blocks }, sources) {
  const files = markedSources(sources, attempt.eval, marksOf(result));
  const content = files.length
    ? files
    : result.assertions.length > 0 && h("div.card", assertionList(result.assertions, judges));
  const beside = h(
    "div.stack.beside",
    { tabindex: 0, role: "group", "aria-label": "Eval" },
    sources.notice && notice("warning", sources.notice),
    content,
  );
  requestAnimationFrame(() => {
    const miss = beside.querySelector(".marked:is(.bad, .broken)");
    if (miss instanceof HTMLElement) beside.scrollTo(0, miss.offsetTop - beside.clientHeight / 4);
  });
  return h("div.split", h("div", conversation(blocks)), beside);
}

/** @param {Try} shown */
export function attemptFacts({ result, tokens: total, timed }) {
  const score = result.maxScore !== null && `${number(result.score)} of ${number(result.maxScore)}`;
  const earned = rewards(result);
  const tries = result.retried ? `, over ${result.retried.length + 1} tries` : "";
  return facts(
    [
      ...earned.slice(0, MAX_REWARDS),
      ["Score", !earned.length && score],
      ["Time", duration(timed ? result.durationMs : null)],
      [`Tokens${tries}`, atLeast(tokens(total), result.usageComplete !== false)],
      [`Cost${tries}`, atLeast(cost(result.estimatedCostUSD), result.costComplete !== false)],
      [
        "Simulated user",
        spend(result.userUsage, result.userCostUSD, !result.userModel || result.userCostComplete),
      ],
      ["Model", result.model],
    ],
    "dl.figures",
  );
}

/**
 * What a task's verifier gave, which is stored as a metric with an assertion of the same name.
 * @param {AttemptResult} result
 * @returns {[string, Child][]}
 */
function rewards({ assertions, metrics }) {
  return assertions
    .filter(({ name, call }) => call?.startsWith("reward(") && Object.hasOwn(metrics, name))
    .map(({ name }) => [name === "reward" ? "Reward" : `Reward: ${name}`, number(metrics[name])]);
}

/**
 * @param {Index} index
 * @param {Index["runs"][0]} entry
 * @param {Attempt} attempt
 * @param {Try} shown
 */
function heading(index, { id: run, startedAt, experiments }, attempt, shown) {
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
        h("div.title", h("h1", result.id), badge(shown.result.outcome)),
        attempt.eval?.description && h("p.lead", attempt.eval.description),
      ),
      attemptFacts(shown),
    ),
    h(
      "div.strip",
      shown.result.assertions.length > 0 &&
        h("div.chips", h("span.label", "Assertions"), tally(shown.result.assertions)),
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

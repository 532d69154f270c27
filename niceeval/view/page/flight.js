// What is going on now: the runs, and the conversation of an attempt in flight.

import { conversation } from "./conversation.js";
import { load } from "./data.js";
import { h } from "./dom.js";
import { atLeast, cost, date, number, shortRun, tokens } from "./format.js";
import { isRunning, running } from "./live.js";
import { link } from "./route.js";
import { runEntry } from "./sides.js";
import { badge, icon, notice } from "./status.js";
import { facts, list, prose, section } from "./widgets.js";

const FIRST_FLIGHTS = 12;
const OUTCOMES = ["passed", "failed", "errored", "skipped"];

/** A card for each run that is going on. It is cheap to draw, so it is renewed at every pulse. */
export function runningNow() {
  const cards = running().map(progress);
  return h("div.running", cards.length > 0 && section("Running now", null, h("div.stack", cards)));
}

/** @param {Progress} progress */
function progress({ run, planned, outcomes, latest, flights }) {
  const done = Object.values(outcomes).reduce((sum, size) => sum + size, 0);
  /** @type {(view: string, name: string, status: string) => Child} */
  const item = (view, name, status) =>
    h("li", h("a", { href: link(`${view}/${run}/${name}`) }, icon(status), name));
  return h(
    "div.card.panel",
    h(
      "div.chips",
      h("strong", "Run ", h("a", { href: link("", { run }) }, shortRun(run))),
      h("progress", { value: done, max: planned || 1, "aria-label": "Attempts finished" }),
      h("span", `${number(done)} of ${number(planned)} finished`),
      OUTCOMES.map(
        (outcome) => outcomes[outcome] > 0 && badge(outcome, `${number(outcomes[outcome])} ${outcome}`),
      ),
    ),
    flights.length > 0 && [
      h("div.label", "In flight"),
      list("ul.flights", flights, ([name]) => item("live", name, "running"), FIRST_FLIGHTS),
    ],
    latest.length > 0 && [
      h("div.label", "Just finished"),
      list("ul.flights.finished", latest, ([name, outcome]) => item("attempt", name, outcome)),
    ],
  );
}

/** @type {View} */
export async function flightView({ parts: [runName, ...rest] }, index) {
  const { id: run, startedAt } = runEntry(index, runName);
  const name = rest.join("/");
  const here = location.href;
  const flight = await load("flight", run, name);
  const { result, betweenTries } = flight;
  // The pulse knows a run only by its whole id.
  const next = flight.stored ? "attempt" : runName !== run && "live";
  if (next && location.href === here) location.replace(link(`${next}/${run}/${name}`));
  const going = isRunning(run);
  const tries = (result?.retried?.length ?? 0) + 1;
  const over = tries > 1 ? `, over ${tries} tries` : "";
  const place = h("a", { href: link("", { run }) }, `Run ${shortRun(run)}, ${date(startedAt)}`);
  const figures =
    result &&
    facts(
      [
        ["Try", tries > 1 && !betweenTries && number(tries)],
        [`Tokens so far${over}`, atLeast(tokens(flight.tokens), false)],
        [`Cost so far${over}`, atLeast(cost(result.estimatedCostUSD), false)],
        ["Model", result.model],
      ],
      "dl.figures",
    );
  return {
    title: name,
    content: [
      h("div.crumbs", h("nav", { "aria-label": "Place" }, place)),
      h(
        "header.heading",
        h(
          "div.title",
          h("h1", name),
          result && badge(going ? (betweenTries ? "waiting" : "running") : "lost"),
        ),
        figures,
      ),
      !result && !flight.stored && notice("note", "This attempt is not in flight, and has no result yet."),
      result &&
        !going &&
        notice("warning", prose("The run stopped here. `niceeval exp --resume` tries this attempt again.")),
      result &&
        betweenTries &&
        notice(
          "note",
          h("strong", `Try ${tries} was given up`),
          result.error && `: ${result.error}`,
          going && h("div", `Try ${tries + 1} shows here once it has run for a second.`),
        ),
      result &&
        !betweenTries &&
        h(
          "section",
          { "aria-label": "So far" },
          h("h2", "So far"),
          conversation(going ? flight.conversation : flight.conversation.map(cutOff)),
        ),
      flight.full &&
        notice("note", "The conversation is too long to follow. The rest shows when it is stored."),
    ],
  };
}

/**
 * A turn that was running when its run stopped is lost.
 * @param {Flight["conversation"][number]} block
 */
function cutOff(block) {
  return block.type === "turn" && block.status === "running" ? { ...block, status: "lost" } : block;
}

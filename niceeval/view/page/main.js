// The frame around every view, and the choice of view by address.

import { attemptView } from "./attempt.js";
import { catalogueView, evalView } from "./catalogue.js";
import { compareView } from "./compare.js";
import { forget, load, mode, Unavailable } from "./data.js";
import { append, fill, h, svg } from "./dom.js";
import { flightView, runningNow } from "./flight.js";
import { help, onKey, resumeKeys } from "./keys.js";
import { askPulse, catchUp, follow, isFollowed, isResting, paced, versionOf } from "./live.js";
import { overview } from "./overview.js";
import { isOccupied, prepare, swap, unfoldAlike } from "./place.js";
import { reviewView } from "./review.js";
import { currentRoute, link } from "./route.js";
import { runsView, unreadableNotices } from "./runs.js";
import { icon, notice } from "./status.js";
import { restoreTheme, toggleTheme } from "./theme.js";
import { comeBack, leave } from "./trail.js";
import { prose } from "./widgets.js";

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ["", overview],
  ["compare", compareView],
  ["evals", catalogueView],
  ["runs", runsView],
  ["eval", evalView],
  ["attempt", attemptView],
  ["live", flightView],
  ["review", reviewView],
]);

const main = h("main", { tabindex: -1 });
const suite = h("span.suite");
const cutOff = h(
  "div.cut-off",
  { role: "alert", hidden: true },
  notice("warning", prose("This page no longer updates, since `niceeval view` has stopped.")),
);
const keys = help();
const tabs = Object.entries({
  "": "Overview",
  compare: "Compare",
  evals: "Evals",
  runs: "Runs",
  review: "Review",
}).map(([view, text], index) => h("a", { href: link(view), "aria-keyshortcuts": index + 1 }, text));
/** @type {WeakMap<Node, { version: string, follows: boolean }>} By their first nodes, since Back restores old ones. */
const drawings = new WeakMap();
const begun = askPulse();
let drawing = 0;
let place = "";

/**
 * @param {Route} route
 * @returns {Promise<Page>}
 */
async function viewOf(route) {
  const index = await load("index");
  if (suite.textContent !== index.suite) fill(suite, index.suite);
  if (!index.runs.length) {
    forget();
    return welcome(index);
  }
  const view = VIEWS.get(route.view);
  if (!view) throw new Unavailable("There is no such page.");
  return view(route, index);
}

/**
 * @param {Route} route
 * @returns {Promise<Page>}
 */
async function pageFor(route) {
  try {
    return await viewOf(route).catch((error) => {
      // What the link names may be newer than this tab.
      if (mode !== "server" || !(error instanceof Unavailable) || error.cause) throw error;
      forget();
      return viewOf(route);
    });
  } catch (error) {
    if (!(error instanceof Unavailable)) console.error(error);
    const text = error instanceof Unavailable ? prose(error.message) : `This cannot be shown: ${error}`;
    return {
      title: "Not shown",
      content: [
        h("h1", "Not shown"),
        notice("warning", text),
        h("p", h("a", { href: link("") }, "Go to the overview")),
      ],
    };
  }
}

/** @param {Index} index */
function welcome(index) {
  const title = index.unreadable.length ? "No results to show" : "No results yet";
  return {
    title,
    content: [
      unreadableNotices(index),
      h(
        "div.card.welcome",
        h("h1", title),
        h("p.lead", "Run your suite's experiments, and they will show here."),
        h("pre.code", "niceeval exp"),
        h("p.lead", prose("With no suite yet, `niceeval init` writes one to start from.")),
      ),
    ],
  };
}

async function draw() {
  const mine = ++drawing;
  const route = currentRoute();
  if (!comeBack(main)) {
    main.ariaBusy = "true";
    await begun;
    // These do not update later, so they must not open on what the last pulse knew.
    if (["review", "compare"].includes(route.view) && !place.startsWith(route.view)) await askPulse();
    catchUp(route);
    const version = versionOf(route);
    const page = await pageFor(route);
    if (mine !== drawing) return;
    show(page, placeOf(route) === place);
    noteDrawing(route, page, version);
  } else if (["attempt", "compare"].includes(route.view)) {
    main.ariaBusy = "true";
    await renewRestored(route);
    if (mine !== drawing) return;
  }
  place = placeOf(route);
  main.ariaBusy = "false";
  const section = link(route.view === "eval" ? "evals" : route.view);
  for (const tab of tabs) tab.ariaCurrent = tab.getAttribute("href") === section ? "page" : null;
  resumeKeys();
}

/**
 * @param {Route} route
 * @param {Page} page
 * @param {string} version
 */
function noteDrawing(route, { provisional = false }, version) {
  drawings.set(main.firstChild ?? main, { version, follows: provisional || isFollowed(route) });
}

/**
 * A view that stays as it is while it is read must still be up to date when the reader comes back to it.
 * @param {Route} route
 */
async function renewRestored(route) {
  const [mine, shown] = [drawing, drawings.get(main.firstChild ?? main)];
  await askPulse();
  if (mine !== drawing || !shown || shown.version === versionOf(route)) return;
  // If the reader gets in the way, a later pulse does it.
  shown.follows = true;
  await redraw(route);
}

/** Draws the view again if it follows the results, and they have changed. */
async function refresh() {
  const [route, shown] = [currentRoute(), drawings.get(main.firstChild ?? main)];
  const stale = main.ariaBusy !== "true" && shown?.follows && shown.version !== versionOf(route);
  if (stale && !isResting(route) && !isOccupied(main)) await paced(route, () => redraw(route));
  else refreshProgress();
}

/**
 * Draws the view again in place, unless the reader does something meanwhile.
 * @param {Route} route
 */
async function redraw(route) {
  const [mine, address, version] = [drawing, location.href, versionOf(route)];
  catchUp(route);
  const page = await pageFor(route);
  const draft = h("div", page.content);
  await prepare(main, draft);
  if (mine !== drawing || address !== location.href || isOccupied(main)) return;
  swap(main, draft, route.view === "live");
  document.title = `${page.title} · niceeval`;
  noteDrawing(route, page, version);
  refreshProgress();
}

function refreshProgress() {
  const [shown, draft] = [main.querySelector(".running"), runningNow()];
  if (!shown) return;
  unfoldAlike(shown, draft);
  if (!shown.isEqualNode(draft) && !isOccupied(shown)) swap(shown, draft);
}

/** @param {Route} route */
function placeOf({ view, parts, query }) {
  return [view, ...parts, query.get("eval")].join("/");
}

/**
 * @param {Page} page
 * @param {boolean} samePlace Only an option changed, so the reader stays where they were.
 */
function show({ title, content, start }, samePlace) {
  const focused = samePlace && document.activeElement?.getAttribute("data-focus");
  const top = samePlace ? scrollY : 0;
  const listed = main.querySelector(".scroll:has(.chosen)")?.scrollTop;
  leave(main);
  document.title = `${title} · niceeval`;
  fill(main, content);
  main.querySelector(".scroll:has(.chosen)")?.scrollTo(0, listed ?? 0);
  main.querySelector("tr.chosen")?.scrollIntoView({ block: "nearest" });
  scrollTo(0, top);
  const wanted = start && !samePlace && main.querySelector(start);
  if (wanted) wanted.scrollIntoView();
  const next = wanted || (focused && main.querySelector(`[data-focus="${CSS.escape(focused)}"]`));
  if (next instanceof HTMLElement) next.focus({ preventScroll: true });
  else if (drawing > 1) main.focus({ preventScroll: true });
}

const halfMoon = svg(
  "svg.icon",
  { viewBox: "0 0 16 16", "aria-hidden": "true" },
  svg("circle", { cx: 8, cy: 8, r: 6 }),
  svg("path", { d: "M8 2a6 6 0 0 1 0 12Z", fill: "currentColor" }),
);

restoreTheme();
append(
  document.body,
  h("button.skip", { onclick: () => main.focus() }, "Skip to content"),
  h(
    "header.top",
    h("a.brand", { href: link("") }, h("span.logo", icon("passed", false)), "niceeval"),
    suite,
    h("nav", { "aria-label": "Views" }, tabs),
    h(
      "button.quiet",
      { "aria-label": "Light or dark", "aria-keyshortcuts": "t", onclick: toggleTheme },
      halfMoon,
    ),
    h(
      "button.quiet.keys",
      { "aria-label": "Keys", "aria-keyshortcuts": "?", onclick: () => keys.showModal() },
      "?",
    ),
  ),
  cutOff,
  main,
  keys,
);
addEventListener("hashchange", draw);
addEventListener("keydown", onKey);
draw();
follow(cutOff, refresh);

// A verdict's labels, and the controls that add one.

import { forget, mode, send } from "./data.js";
import { fill, h } from "./dom.js";
import { date } from "./format.js";
import { badge, notice } from "./status.js";
import { prose, section } from "./widgets.js";

const MAX_NOTE = 10000;
const TOKEN = "niceeval-token";

/** The token moves from the address to storage, so that a copied link does not carry it. */
function takeToken() {
  const given = new URLSearchParams(location.search).get("token");
  try {
    if (!given) return localStorage.getItem(TOKEN);
    localStorage.setItem(TOKEN, given);
    history.replaceState(history.state, "", location.pathname + location.hash);
  } catch {
    // With storage turned off, it stays in the address.
  }
  return given;
}

const token = mode === "server" ? takeToken() : null;

/** Says why this page cannot add labels, if it cannot. */
export function readOnly() {
  const served = "To add labels, open the link with a token that `niceeval view` printed.";
  return !token && notice("note", prose(mode === "server" ? served : "An export's labels are read-only."));
}

/**
 * @param {Label} label
 * @param {Review["outcome"]} outcome
 */
function labelLine({ expected, by, byModel, time, note }, outcome) {
  const claim = expected === outcome ? `Confirmed as ${expected}` : `Should have ${expected}`;
  return h(
    "li",
    h("strong", expected ? claim : "Label taken back"),
    h("span.aside", ` ${byModel ? "model-labelled by" : "by"} ${by}, ${date(time)}`),
    note && h("div.text", note),
  );
}

/**
 * One verdict with its labels and, given a token, the controls that label it.
 * @param {{ run: string, attempt: string }} place
 * @param {AttemptResult} result
 * @param {Review} review
 * @param {{ keys: boolean, then?: () => void }} options `then` follows a right or a wrong, and leaves the view.
 */
export function verdictRow(place, result, review, { keys, then }) {
  const judged = review.assertion === null ? null : result.assertions[review.assertion];
  const subject = judged ? (judged.label ?? judged.name) : "The attempt";
  const [state, given, trouble] = [
    h("span", { role: "status" }),
    h("ul.labels"),
    h("div", { role: "alert" }),
  ];
  const note = /** @type {HTMLInputElement} */ (
    h("input.note", {
      placeholder: keys ? "Note (e)" : "Note",
      "aria-label": `Note on ${subject}`,
      "aria-keyshortcuts": keys && "e",
      maxlength: MAX_NOTE,
    })
  );
  note.addEventListener("keydown", (event) => event.key === "Enter" && note.blur());
  const home = location.href;
  let sending = false;

  /** @param {Review} now */
  function show({ right, labels }) {
    fill(state, right !== null && h("span.tag", right ? "labelled right" : "labelled wrong"));
    const lines = labels.map((each) => labelLine(each, review.outcome));
    fill(given, lines.reverse());
  }

  /** @param {boolean | null} right */
  async function label(right) {
    // A hasty second press is meant for the next verdict, which the reader has not seen yet.
    if (sending || (then && location.href !== home)) return;
    sending = true;
    try {
      const request = { ...place, assertion: review.assertion, right, note: note.value };
      show(await send("labels", request, token ?? ""));
      forget((name) => /^(attempt|queue)\//.test(name));
      fill(trouble);
      note.value = "";
      if (right !== null) then?.();
    } catch (error) {
      fill(
        trouble,
        notice("warning", "The label was not stored. ", prose(/** @type {Error} */ (error).message)),
      );
    }
    sending = false;
  }

  /** @type {(text: string, key: string, right: boolean | null) => Child} */
  const button = (text, key, right) =>
    h(
      "button.button",
      { onclick: () => label(right), "aria-keyshortcuts": keys && key },
      text,
      keys && h("kbd", key),
    );
  show(review);
  return h(
    "div.verdict",
    { role: "group", "aria-label": `Verdict: ${subject}` },
    h(
      "div.chips",
      h("strong", subject),
      badge(review.outcome),
      state,
      token &&
        h(
          "div.tools",
          note,
          button("Right", "y", true),
          button("Wrong", "x", false),
          button("Take back", "u", null),
        ),
    ),
    trouble,
    given,
  );
}

/**
 * An attempt's verdicts: all of them for a reviewer, and those with labels for any other reader.
 * @param {string} run
 * @param {Attempt} attempt
 */
export function reviewPanel(run, { result, reviews }) {
  const place = { run, attempt: `${result.experiment}/${result.id}/a${result.attempt}` };
  const rows = reviews
    .filter((each) => token || each.labels.length)
    .map((each) => verdictRow(place, result, each, { keys: each.assertion === null }));
  return rows.length > 0 && section("Is the verdict right?", null, h("div.card.panel", rows));
}

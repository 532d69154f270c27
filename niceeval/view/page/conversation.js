// What was said and done, turn by turn.

import { h } from "./dom.js";
import { duration } from "./format.js";
import { badge, icon, notice, tone } from "./status.js";
import { excerpt, fold, labelled, list } from "./widgets.js";

/** @param {Try["conversation"]} blocks */
export function conversation(blocks) {
  if (!blocks.length) return h("p.card.empty", "There is no conversation to show.");
  const sessions = new Set(blocks.flatMap((block) => (block.type === "turn" ? [block.session] : [])));
  return list("div.conversation", blocks, (each) => block(each, sessions.size > 1), 40);
}

/**
 * @param {Try["conversation"][number]} each
 * @param {boolean} several Whether the attempt has more than one session.
 */
function block(each, several) {
  if (each.type === "turn") return turn(each, several);
  if (each.type === "command") return command(each);
  const session = several && h("span.tag", `session ${each.session}`);
  if (each.type === "history") {
    return context("History", session, "given to the agent; not its work", [
      list("div.items", each.items, (seeded) =>
        seeded.type === "seeded"
          ? said(
              "eval",
              `Seeded ${seeded.role.replace("assistant", "agent")}`,
              excerpt(seeded.text, "div.text"),
            )
          : call(seeded, 0, false),
      ),
    ]);
  }
  if (each.type === "user") {
    return context("Simulated user", session, each.player, [
      each.goal && said("eval", "Goal", excerpt(each.goal, "div.text")),
      each.persona && said("eval", "Persona", excerpt(each.persona, "div.text")),
    ]);
  }
  return context("Simulation ended", session, "", excerpt(each.text, "div.text"));
}

/**
 * A card for what surrounds the turns, and is not the agent's work.
 * @param {string} title
 * @param {Child} session
 * @param {string} aside
 * @param {Child} content
 */
function context(title, session, aside, content) {
  const header = h("header", h("h3", title), session, h("span.aside", aside));
  return h("article.card.turn.context", { "aria-label": title }, header, content);
}

/**
 * @param {Turn} turn
 * @param {boolean} several Whether the attempt has more than one session.
 */
function turn(turn, several) {
  const speaker = turn.simulated ? "User" : "Eval";
  const last = turn.items.findLast((each) => each.type === "tool" || each.type === "subagent");
  return h(
    "article.card.turn",
    { "aria-label": `Turn ${turn.turn}` },
    h(
      "header",
      h("h3", turn.turn ? `Turn ${turn.turn}` : "Outside any turn"),
      several && turn.session && h("span.tag", `session ${turn.session}`),
      turn.status && turn.status !== "completed" && badge(turn.status),
      h(
        "span.aside",
        turn.durationMs != null ? duration(turn.durationMs) : turn.status === "lost" && "time unknown",
      ),
    ),
    turn.coverage === "partial" &&
      notice("warning", h("strong", "Events may be missing"), turn.coverageNote && `: ${turn.coverageNote}`),
    turn.answers.map((answer) => said("eval", speaker, [`Answers ${answer.about}: `, reply(answer)])),
    list("div.items", turn.items, (each) => item(each, turn.turn, each === last, speaker)),
    turn.files.length > 0 && h("p.remark", `Sent with ${turn.files.join(", ")}`),
    turn.data !== null && said("agent", "Data", excerpt(turn.data)),
  );
}

/**
 * @param {Item} event
 * @param {number} turn
 * @param {boolean} last Whether it is the turn's last call.
 * @param {string} speaker Who sent the turn.
 * @returns {Child}
 */
function item(event, turn, last = false, speaker = "Eval") {
  switch (event.type) {
    case "message": {
      const text = [excerpt(event.text, "div.text"), cut(event)];
      if (event.role === "assistant") return said("agent", "Agent", text);
      return event.text && said("eval", event.parentCallId ? "Prompt" : speaker, text);
    }
    case "thinking":
      return fold("details.thinking", "Thinking", () => [excerpt(event.text, "div.text"), cut(event)]);
    case "compaction":
      return h("p.remark", "Context compacted", event.reason && `: ${event.reason}`);
    case "error":
      return notice("errored", h("strong", "Agent error"), excerpt(event.message, "div.text"));
    case "input.requested":
      return request(event);
    default:
      return call(event, turn, last);
  }
}

/**
 * @param {string} side
 * @param {string} speaker
 * @param {Child} content
 */
function said(side, speaker, content) {
  return h(`div.message.${side}`, h("div.speaker", speaker), h("div.said", content));
}

/** @param {{ cut?: boolean }} event */
function cut(event) {
  return event.cut && h("p.remark", "Too large to store whole. Assertions saw all of it.");
}

/** @param {Answer} answer */
function reply(answer) {
  return h("strong", answer.label || (answer.optionId ?? answer.text));
}

/**
 * @param {Call} call
 * @param {number} turn
 * @param {boolean} last
 */
function call(call, turn, last) {
  const subagent = call.type === "subagent";
  const elsewhere =
    call.beganIn === null
      ? "no call was recorded"
      : call.beganIn !== turn
        ? `from turn ${call.beganIn}`
        : call.endedIn !== null && call.endedIn !== turn && `in turn ${call.endedIn}`;
  const summary = [
    subagent && h("span.tag", "subagent"),
    h("span.name", call.name),
    h("span.gist", call.gist ?? call.remoteUrl),
    call.code ? h("span.aside", `code ${call.code}`) : null,
    h(`span.state.${tone(call.status)}`, icon(call.status, false), call.status),
    elsewhere && h("span.aside", elsewhere),
  ];
  const content = () => [
    call.tool && ![call.name, "unknown"].includes(call.tool) && h("p.remark", `Canonical name: ${call.tool}`),
    labelled("Input", call.input),
    call.items.length > 0 && list("div.items.nested", call.items, (each) => item(each, turn)),
    labelled("Result", call.output) ||
      h("p.remark", call.status === "pending" ? "No result came." : "The result was empty."),
    cut(call),
  ];
  // A failure that the agent went on from is routine.
  const open = call.items.length > 0 || (last && call.status === "failed");
  return fold(`details.call.${call.type}`, summary, content, open);
}

/** @param {Requested} event */
function request({ request, answer }) {
  const options = request.options.map((option) => {
    const chosen = option.id === answer?.optionId;
    return h(
      chosen ? "span.tag.chosen" : "span.tag",
      chosen && icon("passed", false),
      option.label || option.id,
    );
  });
  return h(
    "div.request",
    h(
      "div.label",
      icon("waiting", false),
      request.action ? `Asks before ${request.action}` : "Asks for input",
    ),
    [request.prompt, request.display].map((text) => text && excerpt(text, "div.text")),
    request.input !== null && fold("details.plain", "Input", () => excerpt(request.input ?? "")),
    h("div.options", options, h("span.aside", answer ? ["Answered ", reply(answer)] : "Not answered")),
  );
}

/** @param {Command} command */
function command(command) {
  const status = command.exitCode === 0 ? "completed" : command.exitCode === null ? "errored" : "failed";
  const summary = [
    h("span.tag", "eval ran"),
    h("span.gist.strong", command.command),
    h(
      `span.state.${tone(status)}`,
      icon(status, false),
      command.exitCode === null ? "no exit code" : `exit ${command.exitCode}`,
    ),
  ];
  const content = () => [
    /\n|.{60}/.test(command.command) && labelled("Command", command.command),
    labelled("Standard output", command.stdout),
    labelled("Standard error", command.stderr),
    !command.stdout && !command.stderr && h("p.remark", "It printed nothing."),
    cut(command),
  ];
  return fold("details.call.command", summary, content, status !== "completed");
}

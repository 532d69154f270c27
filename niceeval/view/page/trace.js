// The waterfall. A bar's colour comes from its canonical kind and from nothing else.

import { h } from "./dom.js";
import { duration } from "./format.js";
import { icon } from "./status.js";
import { excerpt, facts, fold, list } from "./widgets.js";

const KINDS = ["turn", "agent", "model", "tool", "other"];
const MAX_INDENT = 12;

/** @param {Span[]} spans */
export function trace(spans) {
  const start = spans.reduce((least, span) => Math.min(least, span.startMs), Infinity);
  const length = spans.reduce((most, span) => Math.max(most, span.endMs - start), 0) || 1;
  const legend = KINDS.filter((kind) => spans.some((span) => span.kind === kind)).map((kind) =>
    h(`span.key.kind-${kind}`, kind),
  );
  const ticks = [0, 0.5, 1].map((share) => h("span", duration(share * length)));
  /** @param {[Span, number]} entry */
  function row([span, depth]) {
    const place = {
      "--from": (span.startMs - start) / length,
      "--size": (span.endMs - span.startMs) / length,
    };
    const failed = span.attributes.some(([name, value]) => name === "otel.status_code" && value === "ERROR");
    const summary = [
      h(
        "span.name",
        { "--depth": Math.min(depth, MAX_INDENT), title: span.name },
        failed && icon("failed"),
        span.name,
      ),
      h("span.aside", span.kind),
      h("span.track", h(`span.bar.kind-${span.kind}`, place)),
      h("span.aside.time", duration(span.endMs - span.startMs)),
    ];
    return fold(failed ? "details.span.bad" : "details.span", summary, () =>
      facts([
        ["Starts at", duration(span.startMs - start)],
        ["Turn", span.turn],
        ...span.attributes.map(
          ([name, value]) => /** @type {[string, Child]} */ ([name, excerpt(value ?? "null", "code")]),
        ),
      ]),
    );
  }
  return h(
    "div.card.trace",
    h("header", h("div.legend", legend), h("div.ticks", ticks)),
    list("div", nested(spans), row, 300),
  );
}

/**
 * Each span after its parent, with its depth. One whose parent is missing, or its own descendant, is a root.
 * @param {Span[]} spans
 */
function nested(spans) {
  const byStart = spans.toSorted((a, b) => a.startMs - b.startMs || b.endMs - a.endMs);
  const ids = new Set(spans.map((span) => `${span.traceId}/${span.spanId}`));
  const parent = (/** @type {Span} */ span) => `${span.traceId}/${span.parentSpanId}`;
  const children = Map.groupBy(byStart, parent);
  /** @type {Map<Span, number>} */
  const depths = new Map();
  /** @type {[Span, number][]} */
  const stack = [...byStart.filter((span) => !ids.has(parent(span))), ...byStart]
    .reverse()
    .map((span) => [span, 0]);
  for (let next = stack.pop(); next; next = stack.pop()) {
    const [span, depth] = next;
    if (depths.has(span)) continue;
    depths.set(span, depth);
    const below = children.get(`${span.traceId}/${span.spanId}`) ?? [];
    for (const child of below.toReversed()) stack.push([child, depth + 1]);
  }
  return [...depths];
}

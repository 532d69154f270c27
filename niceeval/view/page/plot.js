// Charts of pass rate: against cost, against time, and over runs.

import { h, svg } from "./dom.js";
import { date, duration, percent, shortRun } from "./format.js";
import { link } from "./route.js";
import { colour, marker, named, runLabel, series } from "./sides.js";

const [WIDTH, HEIGHT] = [400, 216];
const [LEFT, RIGHT, TOP, BOTTOM] = [42, 376, 16, 190];
const MAX_LABELS = 8;
const MAX_RUNS = 30;
const MINUTE = 60_000;

/** @param {number} share */
function y(share) {
  return BOTTOM - share * (BOTTOM - TOP);
}

/**
 * @param {string} title
 * @param {string} subtitle
 * @param {Child[]} content
 */
export function figure(title, subtitle, ...content) {
  const caption = h("figcaption", h("h2.minor", title), h("span.aside", subtitle));
  return h("figure.card.chart", { "aria-label": title }, caption, content);
}

/**
 * @param {[number, string][]} ticks
 * @param {Child} content
 */
function axes(ticks, content) {
  return svg(
    "svg.plot",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}` },
    [0, 0.25, 0.5, 0.75, 1].map((share) => [
      svg("line.rule", { x1: LEFT, x2: RIGHT + 12, y1: y(share), y2: y(share) }),
      svg("text.tick", { x: LEFT - 8, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    ]),
    ticks.map(([x, text]) => svg("text.tick", { x, y: BOTTOM + 19, "text-anchor": "middle" }, text)),
    content,
  );
}

/**
 * Round values from zero to just past `most`.
 * @param {number} most
 * @param {number} one What a round value is a multiple of, such as a minute.
 */
function scale(most, one) {
  const unit = one * 10 ** Math.floor(Math.log10(most / one / 4));
  const step = unit * ([1, 2, 5].find((size) => size * unit * 4 >= most) ?? 10);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

/**
 * @param {string} title
 * @param {Column[]} columns
 * @param {(statistics: BriefStatistics) => Maybe<number>} measure
 * @param {(value: number) => string} spell
 * @param {string} what
 */
export function scatter(title, columns, measure, spell, what) {
  const points = columns.flatMap((column) => {
    const { passRate, interval } = column.summary.statistics;
    const value = measure(column.summary.statistics);
    return value == null || passRate === null || !interval ? [] : [{ column, value, passRate, interval }];
  });
  if (!points.length) return figure(title, what, h("p.empty", `No experiment has a known ${what}.`));
  const most = Math.max(...points.map((point) => point.value)) * 1.05 || 1;
  const ticks = scale(most, spell === duration && most > MINUTE ? MINUTE : 1);
  const x = (/** @type {number} */ value) => LEFT + (value / ticks[ticks.length - 1]) * (RIGHT - LEFT);
  const place = labeller(points.map((point) => [x(point.value), y(point.passRate)]));
  const whiskers = points.map(({ column, value, interval }) =>
    svg(`path.whisker.${colour(column.series)}`, {
      d: `M${x(value) - 3} ${y(interval.low)}h6m-3 0V${y(interval.high)}m-3 0h6`,
    }),
  );
  const marks = points.map(({ column, value, passRate }) => {
    const text = `${column.experiment}: ${percent(passRate)} at ${spell(value)}`;
    return svg(
      column.summary.mark ? "g.partial" : "g",
      { role: "img", "aria-label": text },
      svg("title", text),
      marker(column.series, x(value), y(passRate)),
      points.length <= MAX_LABELS && place(column.experiment, x(value), y(passRate)),
    );
  });
  const absent = columns.filter((column) => !points.some((point) => point.column === column));
  return figure(
    title,
    what,
    axes(
      ticks.map((value) => [x(value), spell(value)]),
      [whiskers, marks],
    ),
    absent.length > 0 && h("p.remark", `Unknown for ${absent.map((each) => each.experiment).join(", ")}.`),
    hollow(points.map((point) => point.column.summary.mark)),
  );
}

/**
 * Puts each label at the nearest spot that covers no mark and no earlier label.
 * @param {number[][]} marks
 */
function labeller(marks) {
  const taken = marks.map(([x, y]) => ({ from: x - 6, to: x + 6, y }));
  /** @type {(name: string, x: number, y: number) => Child} */
  return (name, x, y) => {
    const text = name.length > 24 ? `…${name.slice(-23)}` : name;
    const width = text.length * 6.2;
    const spot = [0, 13, -13, 26, -26]
      .flatMap((down) => [x + 10, x - 10 - width].map((from) => ({ from, to: from + width, y: y + down })))
      .filter((each) => each.from >= LEFT && each.to <= WIDTH && each.y >= TOP - 8 && each.y <= BOTTOM)
      .find(
        (each) =>
          !taken.some((box) => box.from < each.to && each.from < box.to && Math.abs(box.y - each.y) < 12),
      );
    if (!spot) return null;
    taken.push(spot);
    const [anchor, at] = spot.from > x ? ["start", spot.from] : ["end", spot.to];
    return svg("text.point", { x: at, y: spot.y + 4, "text-anchor": anchor }, text);
  };
}

/**
 * Each point is one run, and leads to it. One that is not full stays off the line, where it would pass for a change.
 * @param {Index} index
 * @param {RunHead[]} newestFirst
 */
export function historyChart(index, newestFirst) {
  const runs = newestFirst.slice(0, MAX_RUNS).reverse();
  const x = (/** @type {number} */ at) => LEFT + ((at + 0.5) / runs.length) * (RIGHT + 12 - LEFT);
  const points = runs.flatMap((run, at) =>
    run.experiments.flatMap(({ id, mark, statistics: { passRate, evals } }) =>
      passRate === null
        ? []
        : [
            {
              run,
              id,
              passRate,
              evals,
              mark,
              x: x(at),
              y: y(passRate),
            },
          ],
    ),
  );
  const lines = [...Map.groupBy(points, (point) => point.id)].map(([experiment, own]) => ({
    experiment,
    own,
    series: series(index, experiment),
  }));
  const every = Math.ceil(runs.length / 6);
  const plot = axes(
    runs.flatMap((run, at) => ((runs.length - 1 - at) % every ? [] : [[x(at), shortRun(run.id)]])),
    lines.map(({ own, series }) => [
      svg(`polyline.trend.${colour(series)}`, {
        points: own
          .filter((point) => !point.mark)
          .map((point) => `${point.x},${point.y}`)
          .join(" "),
      }),
      own.map((point) => {
        const text = `${point.id}: ${percent(point.passRate)} of ${point.evals} evals, ${runLabel(point.run, point.mark)}`;
        const href = link("", { run: point.run.id });
        return svg(
          point.mark ? "a.partial" : "a",
          { href, "aria-label": text, tabindex: -1 },
          svg("title", text),
          marker(series, point.x, point.y, runs.length > 12 ? 0.6 : 1),
        );
      }),
    ]),
  );
  const span = runs.length > 1 ? `runs since ${date(runs[0].startedAt)}` : "one run so far";
  return figure(
    "History",
    span,
    plot,
    lines.length <= MAX_LABELS && h("div.legend", lines.map(named)),
    hollow(points.map((point) => point.mark)),
  );
}

/** @param {Maybe<string>[]} marks */
function hollow(marks) {
  const kinds = [...new Set(marks.filter(Boolean))].slice(-3);
  return kinds.length > 0 && h("p.remark", `A hollow mark is not a full run: ${kinds.join("; ")}.`);
}

// Spells out figures. What is unknown is said to be, and never becomes a zero.

export const UNKNOWN = "unknown";

/** @param {Maybe<number>} value */
export function number(value) {
  if (value == null) return UNKNOWN;
  return value.toLocaleString(
    "en-US",
    Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  );
}

/**
 * @param {number} n
 * @param {string} noun
 */
export function count(n, noun) {
  return `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/**
 * Only all is 100%, and only none is 0%.
 * @param {Maybe<number>} share
 */
export function percent(share) {
  if (share == null) return UNKNOWN;
  if (share > 0 && share < 0.001) return "<0.1%";
  return share < 1 && share > 0.999 ? ">99.9%" : `${Number((share * 100).toFixed(1))}%`;
}

/** @param {Interval} interval */
export function range({ low, high }) {
  const digits = high - low < 0.1 ? 1 : 0;
  return [low, high].map((share) => `${Number((share * 100).toFixed(digits))}%`).join(" to ");
}

/** @param {number} difference */
export function points(difference) {
  const size = Math.abs(difference * 100).toLocaleString("en-US", { maximumFractionDigits: 1 });
  return `${difference > 0 ? "+" : difference < 0 ? "−" : ""}${size}`;
}

/** @param {Maybe<number>} dollars */
export function cost(dollars) {
  if (dollars == null) return UNKNOWN;
  const digits = dollars && dollars < 0.1 ? { maximumSignificantDigits: 3 } : {};
  return dollars.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

/** @param {Maybe<number>} n */
export function tokens(n) {
  if (n == null) return UNKNOWN;
  return n.toLocaleString("en-US", n < 10_000 ? { maximumFractionDigits: 0 } : { notation: "compact" });
}

/** @param {Maybe<number>} ms */
export function duration(ms) {
  if (ms == null) return UNKNOWN;
  if (ms < 999.5) return `${ms && ms < 1 ? "<1" : Math.round(ms)} ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min${seconds % 60 ? ` ${seconds % 60} s` : ""}`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/**
 * Marks a figure that leaves out some of the work.
 * @param {string} figure
 * @param {boolean} complete
 */
export function atLeast(figure, complete) {
  return complete || figure === UNKNOWN ? figure : `≥ ${figure}`;
}

/** @param {string} time */
export function date(time) {
  const year = new Date(time).getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return new Date(time).toLocaleString("en-US", {
    year,
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });
}

/**
 * The end of a run's id, by which the command line knows it too.
 * @param {string} id
 */
export function shortRun(id) {
  return /^\d{8}T\d+Z-(\w+)$/.exec(id)?.[1] ?? id;
}

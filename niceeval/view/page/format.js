// Spells out figures, with the digits of terminal/figures.py. What is unknown never becomes a zero.

export const UNKNOWN = "unknown";

/** @type {Map<string, Intl.NumberFormat>} */
const formats = new Map();
const [THIS_YEAR, ANY_YEAR] = /** @type {const} */ ([undefined, "numeric"]).map(
  (year) =>
    new Intl.DateTimeFormat("en-US", {
      year,
      month: "short",
      day: "numeric",
      hour: "2-digit",
      minute: "2-digit",
      hourCycle: "h23",
    }),
);

/**
 * Rounds as Python does: the exact binary value, with a tie going to the even digit.
 * @param {number} value
 * @param {Intl.NumberFormatOptions} digits
 */
function rounded(value, digits) {
  const key = JSON.stringify(digits);
  const format = formats.get(key) ?? new Intl.NumberFormat("en-US", { ...digits, roundingMode: "halfEven" });
  formats.set(key, format);
  return format.format(/** @type {`${number}`} */ (value.toPrecision(100)));
}

/**
 * @param {number} value
 * @param {number} most Decimals, of which trailing zeros are dropped down to `least`.
 */
function fixed(value, most, least = most) {
  return rounded(value, { minimumFractionDigits: least, maximumFractionDigits: most });
}

/** @param {Maybe<number>} value */
export function number(value) {
  if (value == null) return UNKNOWN;
  return Math.abs(value) < 100 ? rounded(value, { maximumSignificantDigits: 3 }) : fixed(value, 0);
}

/**
 * Two numbers, with as many digits as it takes to tell them apart.
 * @param {number} a
 * @param {number} b
 */
export function apart(a, b) {
  let both = [a, b].map(number);
  for (let digits = 4; digits < 12 && both[0] === both[1]; digits++) {
    both = [a, b].map((each) => rounded(each, { maximumSignificantDigits: digits }));
  }
  return both;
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
  return share < 1 && share > 0.999 ? ">99.9%" : `${fixed(share * 100, 1, 0)}%`;
}

/** @param {Interval} interval */
export function range({ low, high }) {
  const digits = high - low < 0.1 ? 1 : 0;
  return [low, high].map((share) => `${fixed(share * 100, digits, 0)}%`).join(" to ");
}

/** @param {number} difference */
export function points(difference) {
  const size = fixed(Math.abs(difference * 100), 1, 0);
  return `${difference > 0 ? "+" : difference < 0 ? "−" : ""}${size}`;
}

/** @param {Maybe<number>} dollars */
export function cost(dollars) {
  if (dollars == null) return UNKNOWN;
  if (!dollars || dollars >= 0.1 || fixed(dollars, 4) === "0.1000") return `$${fixed(dollars, 2)}`;
  return dollars < 0.0001 ? "<$0.0001" : `$${fixed(dollars, 4)}`;
}

/** @param {Maybe<number>} n */
export function tokens(n) {
  if (n == null) return UNKNOWN;
  if (n < 999.5) return n > 0 && n < 1 ? "<1" : fixed(n, 0);
  const sizes = [1e3, 1e6, 1e9];
  const at = sizes.findIndex((size) => size === 1e9 || fixed(n / size, 1).length <= "999.9".length);
  return fixed(n / sizes[at], 1) + "kMB"[at];
}

/** @param {Maybe<number>} ms */
export function duration(ms) {
  if (ms == null) return UNKNOWN;
  if (ms < 999.5) return `${ms && ms < 1 ? "<1" : fixed(ms, 0)}ms`;
  if (ms < 59_950) return `${fixed(ms / 1000, 1)}s`;
  const seconds = Number(rounded(ms / 1000, { maximumFractionDigits: 0, useGrouping: false }));
  const minutes = Math.floor(seconds / 60);
  const pad = (/** @type {number} */ n) => String(n % 60).padStart(2, "0");
  return minutes < 60 ? `${minutes}m${pad(seconds)}s` : `${Math.floor(minutes / 60)}h${pad(minutes)}m`;
}

/**
 * Marks a figure that leaves out some of the work.
 * @param {string} figure
 * @param {boolean} complete
 */
export function atLeast(figure, complete) {
  if (complete || figure === UNKNOWN) return figure;
  // "At least next to nothing" says nothing.
  return figure.startsWith("<") ? UNKNOWN : `≥ ${figure}`;
}

/** @param {string} time */
export function date(time) {
  const day = new Date(time);
  return (day.getFullYear() === new Date().getFullYear() ? THIS_YEAR : ANY_YEAR).format(day);
}

/**
 * The ways that someone may type a day into a search.
 * @param {string} time
 */
export function dateSpellings(time) {
  const day = new Date(time);
  return [
    date(time),
    day.toLocaleDateString("sv"),
    day.toLocaleDateString("en-US", { dateStyle: "full" }),
  ].join(" ");
}

/**
 * The end of a run's id, by which the command line knows it too.
 * @param {string} id
 */
export function shortRun(id) {
  return /^\d{8}T\d+Z-(\w+)$/.exec(id)?.[1] ?? id;
}

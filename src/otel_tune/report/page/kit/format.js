// Numbers and users' text. A figure must read the same in a table here as in a sentence from
// Python, so a test holds `duration`, `percent` and `measure` to what Python gives.

const SIGNIFICANT_DIGITS = 6;
const COUNTS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

/**
 * As `toFixed`, but an exact half goes to the even digit, as in Python.
 * @param {number} value
 * @param {number} digits
 */
function fixed(value, digits) {
  const [, shorter] = /^(.*[02468])\.?50{29}$/.exec(value.toFixed(digits + 30)) ?? [];
  return shorter ?? value.toFixed(digits);
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds > 0 && seconds <= 0.0005) return "<1 ms";
  if (seconds < 0.0995) return `${fixed(seconds * 1000, 0)} ms`;
  if (seconds < 9.95) return `${fixed(seconds, 1)} s`;
  if (seconds < 120) return `${fixed(seconds, 0)} s`;
  if (seconds < 7200) return `${fixed(seconds / 60, 0)} min`;
  return `${fixed(seconds / 3600, 1)} h`;
}

/** @param {number} share */
export function percent(share) {
  if (share > 0 && share <= 0.005) return "under 1%";
  if (share >= 0.995 && share < 1 - 1e-9) return "over 99%";
  return `${fixed(Math.min(share, 1) * 100, 0)}%`;
}

/**
 * A time since the run began, as 1:02:03.4.
 * @param {number} seconds
 * @param {number} [precision] In seconds.
 */
export function clock(seconds, precision = 1) {
  const digits = Math.min(3, Math.max(0, Math.ceil(-Math.log10(precision) - 1e-9)));
  const whole = Number(fixed(seconds, digits));
  const minutes = Math.floor(whole / 60);
  const rest = (whole % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

/** @param {Stretch} stretch */
export const fromTo = ({ start, end }) =>
  [start, end].map((time) => clock(time, (end - start) / 10 || 1)).join(" to ");

/** @param {number} value A user's, such as a loss, as Python's `.6g` gives it. */
export function measure(value) {
  const longer = value.toExponential(SIGNIFICANT_DIGITS);
  const mayBeHalf = longer.includes("5e") && value.toExponential(40).includes("0".repeat(34));
  const even = mayBeHalf ? longer.replace(/([02468])5e/, "$1e") : longer;
  const text = even === longer ? value.toExponential(SIGNIFICANT_DIGITS - 1) : even;
  const [digits, power] = text.split("e");
  if (Number(power) >= -4 && Number(power) < SIGNIFICANT_DIGITS) return String(Number(text));
  return `${Number(digits)}e${power[0]}${power.slice(1).padStart(2, "0")}`;
}

/** @param {number} value */
export const number = (value) => COUNTS.format(value);

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} name The phase's key is `training`, but a step also loads data and waits. */
export const label = (name) => (name === "training" ? "in steps" : name.replaceAll("_", " "));

/** @param {Frame} frame `fit (train.py:30)`. A function written in C has no file. */
export const located = ({ function: name, file, line }) =>
  file ? `${name} (${file.split(/[\\/]/).at(-1)}:${line})` : name;

/** @param {string} text Control characters, and those that reorder text, are spelled out. */
export function visible(text) {
  return text.replace(
    /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

// Numbers and users' text, in the same words as the terminal uses.

export function duration(seconds) {
  if (seconds < 0.0995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

/** A time since the run began, as 1:02:03.4, exact to `precision` seconds. */
export function clock(seconds, precision = 1) {
  const digits = Math.min(3, Math.max(0, Math.ceil(-Math.log10(precision) - 1e-9)));
  const rounded = Number(seconds.toFixed(digits));
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export const number = (value) => NUMBERS.format(value);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const fineShare = (share) => (share < 0.005 ? "<1%" : percent(share));
export const measure = (value) => (value === null ? "" : String(Number(value.toPrecision(5))));
// The phase's key is `training`, but a step also loads data, logs and waits.
export const label = (name) => (name === "training" ? "in steps" : name.replaceAll("_", " "));
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

/** `fit (train.py:30)`. A function written in C has no file. */
export const located = ({ function: name, file, line }) =>
  file ? `${name} (${file.split(/[\\/]/).at(-1)}:${line})` : name;

/** Spell out control characters, and those that would reorder the text around them. */
export function visible(text) {
  return text.replace(
    /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
    (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

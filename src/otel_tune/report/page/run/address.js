// What the reader is looking at, as the part of the address after the `#`.

/** Every value is text, and empty by default. docs/report.md says what each means. */
export const BLANK = Object.freeze({
  filter: "",
  finding: "",
  trial: "",
  process: "",
  change: "",
  time: "",
  lanes: "",
  sort: "",
  setting: "",
  scope: "",
  stage: "",
  search: "",
  call: "",
  unfolded: "",
  at: "",
});

/** @typedef {Record<keyof typeof BLANK, string>} State */

export const KEYS = /** @type {(keyof State)[]} */ (Object.keys(BLANK));

/** @param {string} hash @returns {State} */
export function stateFrom(hash) {
  const given = new URLSearchParams(hash.slice(1));
  return { ...BLANK, ...Object.fromEntries(KEYS.map((key) => [key, given.get(key) ?? ""])) };
}

/** @param {State} state */
export const hashOf = (state) =>
  `#${new URLSearchParams(KEYS.filter((key) => state[key]).map((key) => [key, state[key]]))}`;

/** @param {Stretch} stretch */
export const timeText = ({ start, end }) =>
  [start, end].map((time) => Number(Math.max(0, time).toFixed(4))).join("-");

/** @param {string} text @returns {Stretch | undefined} */
export function stretchFrom(text) {
  const [start, end] = text.split("-").map(Number);
  return start < end && Number.isFinite(end) ? { start, end } : undefined;
}

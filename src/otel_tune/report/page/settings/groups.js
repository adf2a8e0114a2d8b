// The trials by their value of one config key: a group for each value, or for each range of values.

import { quoted } from "../find/syntax.js";
import { groupBy } from "../kit/numbers.js";

const MAX_VALUES = 12;
const RANGES = 4;

/**
 * @typedef {object} Setting
 * @property {Field} field
 * @property {string[]} values One for each group, as the filter takes it.
 * @property {Int8Array} groupOf By a trial's index. -1 if it lacks the key, or has a rare value.
 */

/** @param {Field} field @param {Trial[]} trials All of the run's. @returns {Setting} */
export function settingOf(field, trials) {
  const numbers = Float64Array.from(trials, field.number).filter(Number.isFinite).sort();
  const distinct = numbers.filter((value, i) => value !== numbers[i - 1]).length;
  const ranges = distinct > MAX_VALUES ? rangesOf(field, trials, numbers) : [];
  const single = trials.filter(
    (trial) =>
      !(ranges.length && Number.isFinite(field.number(trial))) && field.texts(trial).length,
  );
  const commonest = [...groupBy(single, field.shown)]
    .sort(([, a], [, b]) => b.length - a.length)
    .slice(0, MAX_VALUES)
    .sort(([a, [x]], [b, [y]]) => field.number(x) - field.number(y) || a.localeCompare(b, "en"))
    .map(([value, members]) => ({ value: quoted(value), members }));
  const groups = [...ranges, ...commonest];
  const groupOf = new Int8Array(trials.length).fill(-1);
  groups.forEach(({ members }, group) => {
    for (const { index } of members) groupOf[index] = group;
  });
  return { field, values: groups.map(({ value }) => value), groupOf };
}

/**
 * Ranges with about as many trials in each, so that a log scale needs no special care.
 * @param {Field} field
 * @param {Trial[]} trials
 * @param {Float64Array} sorted
 */
function rangesOf(field, trials, sorted) {
  const lows = Array.from(
    { length: RANGES },
    (_, i) => sorted[Math.floor((i * sorted.length) / RANGES)],
  );
  const byRange = groupBy(trials, (trial) =>
    lows.findLastIndex((low) => field.number(trial) >= low),
  );
  return lows.flatMap((_, i) => {
    const members = byRange.get(i);
    if (!members) return [];
    const lowest = members.reduce((a, b) => (field.number(b) < field.number(a) ? b : a));
    const highest = members.reduce((a, b) => (field.number(b) > field.number(a) ? b : a));
    return [{ value: [...new Set([lowest, highest].map(field.shown))].join(".."), members }];
  });
}

/** @param {Setting} setting @param {Trial[]} trials Each group keeps their order. */
export function split({ values, groupOf }, trials) {
  const groups = values.map(() => /** @type {Trial[]} */ ([]));
  for (const trial of trials) groups[groupOf[trial.index]]?.push(trial);
  return groups;
}

/** @param {Setting} setting @param {number} group The filter's term for it. */
export const termOf = ({ field, values }, group) => `${quoted(field.name)}=${values[group]}`;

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
  const groupOf = new Int8Array(trials.length).fill(-1);
  const values = putInRanges(field, trials, groupOf);
  const single = trials.filter((trial) => groupOf[trial.index] < 0 && field.texts(trial).length);
  const commonest = [...groupBy(single, field.shown)]
    .sort(([, a], [, b]) => b.length - a.length)
    .slice(0, MAX_VALUES)
    .sort(([a, [x]], [b, [y]]) => field.number(x) - field.number(y) || a.localeCompare(b, "en"));
  for (const [value, members] of commonest) {
    for (const { index } of members) groupOf[index] = values.length;
    values.push(quoted(value));
  }
  return { field, values, groupOf };
}

/**
 * Where there are many numbers, makes ranges with about as many trials in each, so that a log scale
 * needs no special care.
 * @param {Field} field
 * @param {Trial[]} trials
 * @param {Int8Array} groupOf
 */
function putInRanges(field, trials, groupOf) {
  const numbers = trials.map(field.number);
  const sorted = new Float64Array(numbers.filter(Number.isFinite)).sort();
  const distinct = sorted.reduce((count, value, i) => count + Number(value !== sorted[i - 1]), 0);
  if (distinct <= MAX_VALUES) return [];
  const starts = Array.from({ length: RANGES }, (_, i) => Math.floor((i * sorted.length) / RANGES));
  const lows = [...new Set(starts.map((start) => sorted[start]))];
  numbers.forEach((value, index) => {
    if (Number.isFinite(value)) groupOf[index] = lows.findLastIndex((low) => value >= low);
  });
  return lows.map((low, i) => {
    const high = sorted[i + 1 < lows.length ? sorted.indexOf(lows[i + 1]) - 1 : sorted.length - 1];
    return [...new Set([low, high])]
      .map((end) => field.shown(trials[numbers.indexOf(end)]))
      .join("..");
  });
}

/** @param {Setting} setting @param {number[]} indexes Of trials. How many are in each group. */
export function sizes({ values, groupOf }, indexes) {
  const counts = values.map(() => 0);
  for (const index of indexes) if (groupOf[index] >= 0) counts[groupOf[index]]++;
  return counts;
}

/** @param {Setting} setting @param {Trial[]} trials Each group keeps their order. */
export function split({ values, groupOf }, trials) {
  const groups = values.map(() => /** @type {Trial[]} */ ([]));
  for (const trial of trials) groups[groupOf[trial.index]]?.push(trial);
  return groups;
}

/** @param {Setting} setting @param {number} group The filter's term for it. */
export const termOf = ({ field, values }, group) => `${quoted(field.name)}=${values[group]}`;

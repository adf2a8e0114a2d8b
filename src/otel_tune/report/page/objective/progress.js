// The best result so far, against the time and the compute that it took.
//
// As in Tune, a trial's result is its latest value. So the line ends at the run's best trial.

import { duration, measure } from "../kit/format.js";
import { evenly, firstAfter, sum } from "../kit/numbers.js";
import { timeUnit } from "../kit/plot.js";
import { holdsResources, secondsIn } from "../run/load.js";
import { valueAxis } from "./curves.js";

/** @import { Chart } from "../kit/plot.js" */
/** @typedef {{trial: Trial, value: number, time: number, compute: number}} Result */

export const MAX_DOTS = 400;

/** @param {Run} run @returns {Result[]} In the order in which they came. */
export function resultsOf(run) {
  const trials = run.trials.filter((trial) => trial.objective !== null && !trial.diverged);
  trials.sort((a, b) => a.objectiveAt - b.objectiveAt);
  const times = [...trials.map((trial) => trial.objectiveAt), run.seconds];
  const compute = computeBy(run, times);
  return trials.map((trial, i) => ({
    trial,
    value: Number(trial.objective),
    time: times[i],
    compute: compute[i],
  }));
}

/** @param {Run} run The resource-seconds that all its trials have held. */
export const totalCompute = ({ trials }) => sum(trials.map((trial) => trial.held * trial.weight));

/**
 * The resource-seconds that trials had held by each time.
 * @param {Run} run
 * @param {number[]} times Rising.
 */
function computeBy(run, times) {
  const holding = run.phases.filter(holdsResources);
  const marks = times.map((time) => ({ start: time, end: time, rate: 0, offset: 0 }));
  /** @param {number} at @param {number} rate From then on, the sum grows that much faster. */
  const change = (at, rate) => {
    const mark = marks[firstAfter(marks, at)];
    if (!mark) return;
    mark.rate += rate;
    mark.offset -= rate * at;
  };
  for (const { blocks, weight } of run.trials) {
    for (const block of blocks) {
      const held = holding.reduce((total, phase) => total + secondsIn(run, block, phase), 0);
      if (!held || block.end === block.start) continue;
      const rate = (weight * held) / (block.end - block.start);
      change(block.start, rate);
      change(block.end, -rate);
    }
  }
  let [rate, offset] = [0, 0];
  return marks.map((mark) => {
    rate += mark.rate;
    offset += mark.offset;
    return rate * mark.end + offset;
  });
}

/** @param {Result[]} results @param {"min" | "max"} mode Each that beat all before it. */
export function recordsIn(results, mode) {
  const sign = mode === "max" ? 1 : -1;
  let best = -Infinity;
  return results.filter(({ value }) => {
    const isRecord = sign * value > best;
    if (isRecord) best = sign * value;
    return isRecord;
  });
}

/**
 * @param {Run} run
 * @param {{results: Result[], records: Result[]}} progress
 * @param {"time" | "compute"} axis
 * @param {number} end Of the whole run, on that axis.
 * @param {(trial: Trial) => void} open
 * @returns {Chart}
 */
export function progressChart(run, { results, records }, axis, end, open) {
  const [unit, unitName] = timeUnit(end);
  const resource = run.usage.resource ?? "trial";
  /** @param {Result[]} some */
  const points = (some) => ({
    xs: some.map((result) => result[axis] / unit),
    ys: some.map(({ value }) => value),
    pick: (/** @type {number} */ i) => open(some[i].trial),
    describe(/** @type {number} */ i) {
      const { trial, value, time, compute } = some[i];
      const cost = `after ${duration(time)}, and ${duration(compute)} of ${resource} time`;
      return [`Trial ${trial.id}`, `${run.metric} ${measure(value)}`, cost];
    },
  });
  const held = records.slice(-1).map((last) => ({ ...last, [axis]: end }));
  const { xs, ys } = points([...records, ...held]);
  return {
    lines: [
      {
        ...points(evenly(results, MAX_DOTS)),
        color: "muted",
        shape: "dots",
        width: 0.5,
        opacity: 0.5,
      },
      { xs, ys, color: "training", shape: "stairs", width: 2 },
      { ...points(evenly(records, MAX_DOTS)), color: "training", shape: "dots" },
    ],
    x: {
      title:
        axis === "time" ? `${unitName} into the run` : `${resource}-${unitName} of the whole run`,
      range: [0, end / unit],
      fromZero: true,
    },
    y: valueAxis(
      `Best so far, by ${axis}`,
      results.map(({ value }) => value),
    ),
  };
}

// The objective by iteration: one trial's curve, and many in one chart.

import { measure, number } from "../kit/format.js";
import { evenly, largest, smallest } from "../kit/numbers.js";

/** @import { Axis, Chart, Line } from "../kit/plot.js" */

// More are a smear, and slow to draw on each key that is typed into the filter.
const MAX_CURVES = 100;
const MAX_DIVERGED_CURVES = 25;
// Positive values that span more than this are drawn on a log scale.
const MAX_LINEAR_RATIO = 100;

/** @param {Trial} trial */
export const hasCurve = (trial) => trial.curve.values.length > 0;

/** @param {Run} run @param {Trial} trial @returns {Chart | undefined} */
export function curveChart(run, trial) {
  if (!hasCurve(trial)) return undefined;
  return {
    lines: [lineOf(run, trial, trial.diverged ? "diverged" : "training")],
    x: { title: "iteration", isWhole: true },
    y: valueAxis(run.metric, trial.curve.values),
  };
}

/**
 * @param {Store} store
 * @param {Trial[]} trials Those that have a curve.
 * @param {Trial | undefined} best
 * @param {(trial: Trial) => void} open
 * @returns {Chart}
 */
export function curvesChart({ run, trial: chosen }, trials, best, open) {
  const marked = new Set([best, chosen]);
  const rest = trials.filter((trial) => !marked.has(trial));
  const diverged = evenly(
    rest.filter((trial) => trial.diverged),
    MAX_DIVERGED_CURVES,
  );
  const sound = evenly(
    rest.filter((trial) => !trial.diverged),
    MAX_CURVES - diverged.length,
  );
  /** @param {Trial | undefined} trial @param {string} color @param {Partial<Line>} style */
  const line = (trial, color, style) =>
    trial && hasCurve(trial)
      ? [{ ...lineOf(run, trial, color), pick: () => open(trial), ...style }]
      : [];
  // A curve on its way to infinity would flatten all the others.
  const setsScale = [...sound, ...marked].flatMap((each) => (each?.diverged === null ? each : []));
  const values = (setsScale.length ? setsScale : trials).flatMap(({ curve }) => curve.values);
  return {
    lines: [
      ...sound.flatMap((trial) => line(trial, "muted", { width: 1, opacity: 0.45 })),
      ...diverged.flatMap((trial) => line(trial, "diverged", { width: 1 })),
      ...line(best, "training", { width: 2.5 }),
      ...line(chosen, "text", { width: 2.5 }),
    ],
    x: { title: "iteration", isWhole: true },
    y: valueAxis(`${run.metric} of each trial`, values),
  };
}

/** @param {string} title @param {number[]} values Those that must be in sight. @returns {Axis} */
export function valueAxis(title, values) {
  const [low, high] = [smallest(values), largest(values)];
  const isLog = low > 0 && high / low > MAX_LINEAR_RATIO;
  return { title: `${title}${isLog ? ", on a log scale" : ""}`, range: [low, high], isLog };
}

/** @param {Run} run @param {Trial} trial @param {string} color @returns {Line} */
function lineOf(run, { id, curve, diverged }, color) {
  const { iterations, values } = curve;
  return {
    xs: iterations,
    ys: values,
    color,
    endMark: diverged ? "◆" : undefined,
    describe: (i) => [
      `Trial ${id}`,
      `${run.metric} ${measure(values[i])} at iteration ${number(iterations[i])}`,
      diverged && `diverged ${diverged.how}`,
    ],
  };
}

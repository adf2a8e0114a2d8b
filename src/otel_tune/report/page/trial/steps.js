// How long each of a trial's steps took.

import { duration, number, plural } from "../kit/format.js";
import { largest, sum } from "../kit/numbers.js";
import { timeUnit } from "../kit/plot.js";
import { secondsIn } from "../run/load.js";

const MAX_BARS = 150;

/** @param {Run} run @param {Trial} trial @returns {import("../kit/plot.js").Chart | undefined} */
export function stepsChart(run, trial) {
  const groups = stepGroups(run, trial);
  if (!groups.length) return undefined;
  const means = groups.map(({ seconds, steps }) => seconds / steps);
  const [unit, unitName] = timeUnit(largest(means));
  /** @param {number} i */
  const describe = (i) => {
    const { last, steps } = groups[i];
    const which =
      steps > 1 ? `${plural(steps, "step")} up to ${number(last)}` : `Step ${number(last)}`;
    return [which, `${duration(means[i])}${steps > 1 ? " each" : ""}`];
  };
  const xs = groups.map(({ last }) => last);
  const isMerged = groups.some(({ steps }) => steps > 1);
  return {
    lines: [
      { xs, ys: means.map((mean) => mean / unit), color: "training", shape: "bars", describe },
    ],
    x: { title: "steps taken", isWhole: true, range: [xs[0] - 0.5, xs[xs.length - 1] + 0.5] },
    y: {
      title: `Step time in ${unitName}${isMerged ? ", as means of several" : ""}`,
      fromZero: true,
    },
  };
}

/** @param {Run} run @param {Trial} trial By step, or by run of steps where there are too many. */
function stepGroups(run, trial) {
  const least = Math.ceil(sum(trial.blocks.map((block) => block.steps)) / MAX_BARS);
  const groups = [];
  let open = { steps: 0, seconds: 0, last: 0 };
  let unfinished = 0;
  for (const block of trial.blocks) {
    unfinished += secondsIn(run, block, "training");
    if (!block.steps) continue;
    open.steps += block.steps;
    open.last += block.steps;
    open.seconds += unfinished;
    unfinished = 0;
    if (open.steps < least) continue;
    groups.push(open);
    open = { steps: 0, seconds: 0, last: open.last };
  }
  return open.steps ? [...groups, open] : groups;
}

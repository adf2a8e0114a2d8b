// What the timeline's tooltip and legend say.

import { element } from "../kit/dom.js";
import { clock, duration, label, percent, plural } from "../kit/format.js";
import { stretchAt } from "../kit/numbers.js";
import { legendEntry, shares } from "../kit/parts.js";

/** @param {Run} run @param {number} time */
export function* describeDriver(run, time) {
  for (const [start, end, name] of run.driver.calls) {
    if (start <= time && time <= end) yield `${name}: ${duration(end - start)}`;
  }
  const moment = stretchAt(run.moments, time);
  if (moment) yield `${percent(moment.busy)} busy`;
}

/** @param {Run} run @param {Trial} trial @param {number} time */
export function* describeTrial(run, trial, time) {
  const stall = stretchAt(trial.stalls, time);
  if (stall) yield `stalled for ${duration(stall.end - stall.start)}`;
  const block = stretchAt(trial.blocks, time);
  if (block?.phase) yield `${label(block.phase)} for ${duration(block.end - block.start)}`;
  if (block?.mix) {
    yield `${duration(block.end - block.start)} merged, with ${plural(block.steps, "step")}:`;
    const seconds = Object.fromEntries(block.mix.map((spent, i) => [run.phases[i], spent]));
    for (const [phase, share] of shares(seconds)) yield `${percent(share)} ${label(phase)}`;
  }
  const attempt = stretchAt(trial.attempts, time);
  if (attempt?.pid) yield `on ${attempt.host}, pid ${attempt.pid}`;
  const crash = trial.crashes.at(-1);
  if (crash) yield `failed at ${clock(crash.at)} with ${crash.type}`;
  if (trial.diverged) yield `diverged ${trial.diverged.how}`;
}

/** @param {Run} run */
export function legendOf({ trials, phases }) {
  const seen = phases.filter((phase) => trials.some((trial) => trial.seconds[phase]));
  return [
    seen.map((phase) => legendEntry(phase, label(phase))),
    trials.some((trial) => trial.stalls.length) && legendEntry("stalled", "stalled"),
    trials.some((trial) => trial.crashes.length) &&
      element("li", {}, element("span.ERROR", {}, "✖"), " failed"),
    trials.some((trial) => trial.diverged) &&
      element("li", {}, element("span.DIVERGED", {}, "◆"), " diverged"),
  ];
}

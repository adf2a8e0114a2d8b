// The path of an investigation: a finding, a trial at that moment, a process of it, a line, and
// what mending it would save.

import { duration, fromTo, located, plural } from "../kit/format.js";
import { overlap } from "../kit/numbers.js";
import { lineOf } from "../kit/stacks.js";
import { whereSampled } from "../profile/samples.js";
import { attemptAt, isStall, processesOf, processId } from "../trial/tree.js";
import { timeText } from "./address.js";

/**
 * @typedef {object} Step
 * @property {"finding" | "trial" | "process" | "search" | "change"} key The part of the state that it sets.
 * @property {string} title
 * @property {Partial<State>} changes They include those of the steps before it.
 */

// What it takes to go back up the path, to before each step.
export const NO_LINE = { scope: "", stage: "", search: "", call: "", change: "" };
export const NO_PROCESS = { ...NO_LINE, process: "" };
export const NO_TRIAL = { ...NO_PROCESS, trial: "" };
export const NO_FINDING = { ...NO_TRIAL, finding: "", time: "" };

/**
 * As far as the recording lets it lead.
 * @param {Run} run
 * @param {Finding} finding
 * @param {Trial | undefined} [trial] One of the finding's.
 */
export function pathOf(run, finding, trial = run.trialsById.get(finding.trials[0])) {
  /** @type {Step[]} */
  const steps = [];
  /** @param {Step["key"]} key @param {string} title @param {Partial<State>} changes */
  const add = (key, title, changes) =>
    steps.push({ key, title, changes: { ...steps.at(-1)?.changes, ...changes } });

  const { stretch, trials } = finding;
  const whose = trials.length > 1 ? `${plural(trials.length, "trial")}, ` : "";
  const chosen = { ...NO_FINDING, finding: finding.id, time: around(stretch), at: "timeline" };
  add("finding", `${whose}${fromTo(stretch)}`, chosen);
  if (trial) {
    add("trial", `trial ${trial.id}`, toTrial(trial, finding));
    const process = blamedProcess(run, finding, trial);
    if (process) add("process", `${process.title}, pid ${process.pid}`, toProcess(process));
  }
  const frame = lineOf(finding.stack);
  const line = frame && toLine(run, trial, frame);
  if (line) add("search", `${located(frame)} in the flame graph`, line);
  const changes = "changes" in run.estimates ? run.estimates.changes : [];
  const mended = changes.find(({ removes }) => removes === finding.kind);
  if (mended) {
    const isAlone = run.findings.every((other) => other === finding || other.kind !== finding.kind);
    const title = `without ${isAlone ? "it" : "any like it"}, a run of ${duration(mended.seconds)}`;
    add("change", title, { change: finding.kind, at: "estimates" });
  }
  return steps;
}

/**
 * @param {Trial} trial
 * @param {Finding} [finding] If it names the trial, its moment is shown, and else the trial's life.
 * @returns {Partial<State>}
 */
export function toTrial(trial, finding) {
  const moment = finding?.trials.includes(trial.id) ? momentOf(finding, trial) : lifeOf(trial);
  return { ...NO_PROCESS, trial: trial.id, time: moment ? around(moment) : "", at: "lanes-axis" };
}

/** @param {Process} process @returns {Partial<State>} */
export const toProcess = (process) => ({
  ...NO_LINE,
  process: processId(process),
  scope: process.scope ?? "",
  at: "process",
});

/**
 * To the frame in the trial's flame graph, or else in the run's. Undefined if neither has it.
 * @param {Run} run
 * @param {Trial | undefined} trial
 * @param {Frame} frame
 * @returns {Partial<State> | undefined}
 */
export function toLine(run, trial, frame) {
  const own = whereSampled(run, trial?.profile, frame);
  const found = own ?? whereSampled(run, run.profile, frame);
  return found && { ...(own ? NO_LINE : NO_TRIAL), ...found, at: "profile" };
}

/** @param {Stretch} stretch With a margin, so that what led to it shows. */
export function around({ start, end }) {
  const margin = (end - start) / 10 || 1;
  return timeText({ start: start - margin, end: end + margin });
}

/** @param {Trial} trial @returns {Stretch | undefined} */
function lifeOf({ attempts, blocks }) {
  const stretches = attempts.length ? attempts : blocks;
  return stretches[0] && { start: stretches[0].start, end: stretches[stretches.length - 1].end };
}

/** @param {Finding} finding @param {Trial} trial @returns {Stretch} */
function momentOf(finding, trial) {
  const { stretch } = finding;
  const stall = trial.stalls.findLast((each) => overlap(each, stretch));
  if (stall && (finding.standsStill || finding.isPast)) return stall;
  const divergedAt = finding.kind === "trial_diverged" && trial.diverged?.at;
  if (divergedAt) return { start: divergedAt, end: lifeOf(trial)?.end ?? stretch.end };
  const crash = finding.kind === "trial_failures" && trial.crashes.at(-1);
  const own = crash ? attemptAt(trial, crash.at) : lifeOf(trial);
  if (!own || !overlap(own, stretch)) return stretch;
  return { start: Math.max(own.start, stretch.start), end: Math.min(own.end, stretch.end) };
}

/** @param {Run} run @param {Finding} finding @param {Trial} trial */
function blamedProcess(run, finding, trial) {
  if (!isStall(finding)) return;
  const processes = processesOf(run, trial);
  // The chain is the first trial's. The others' have the same shape, in processes of their own.
  const last = trial.id === finding.trials[0] ? finding.chain.at(-1) : undefined;
  const own = attemptAt(trial, momentOf(finding, trial).end);
  const { host, pid } = last ?? own ?? {};
  const holder = !last && processes.find(({ title }) => title === finding.heldUpBy);
  return holder || processes.find((each) => each.pid === pid && each.host === host);
}

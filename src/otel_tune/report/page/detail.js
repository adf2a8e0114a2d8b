// Everything about one trial.

import { byId, element, fill } from "./dom.js";
import { clock, duration, label, largest, measure, plural, sum } from "./format.js";
import { secondsIn } from "./model.js";
import { legendEntry, shareBar, shares, stacks, traceLinks } from "./parts.js";
import { treePart } from "./processes.js";
import { trialProfilePart } from "./profile.js";

const MAX_STEP_BARS = 150;

export function showTrial(run, trial) {
  const dialog = byId("detail");
  const close = () => dialog.close();
  const parts = shares({ ...trial.seconds, ...trial.uses });
  const objective = trial.objective !== null && `, ${run.metric} ${measure(trial.objective)}`;
  const content = [
    element(
      "header",
      {},
      element("h2", { id: "detail-title" }, `Trial ${trial.id}`),
      element("button", { type: "button", click: close }, "Close"),
    ),
    element("p", {}, `${trial.status}, ${plural(trial.iterations, "step")}`, objective),
    traceLinks(run, trial.trace, "Its"),
    trial.stalls.map(stallPart),
    trial.crashes.map(crashPart),
    trial.tree && treePart(trial.tree),
    titled("Phases", parts.length, () => [
      shareBar(parts),
      element(
        "ul.legend",
        {},
        parts.map(([use, , spent]) => legendEntry(use, `${label(use)} ${duration(spent)}`)),
      ),
    ]),
    stepsPart(run, trial),
    trialProfilePart(run, trial),
    titled(attemptsTitle(trial), trial.attempts.length, () => pairs(trial.attempts.map(attemptRow))),
    titled("Config", trial.config.length, () => pairs(trial.config)),
    titled("Config that all trials share", run.sharedConfig.length, () => pairs(run.sharedConfig)),
  ];
  fill(dialog, element("div", {}, content));
  // The dialog itself is only ever hit through its backdrop.
  dialog.onclick = (event) => event.target === dialog && close();
  dialog.showModal();
}

const titled = (title, present, make) => present > 0 && [element("h3", {}, title), make()];

const pairs = (rows) =>
  element(
    "dl",
    {},
    rows.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );

function stallPart(stall) {
  const when = `for ${duration(stall.end - stall.start)} from ${clock(stall.start)}`;
  const whose = stall.heldUpBy ? `Held up by ${stall.heldUpBy}` : "The trial";
  return [
    element("h3", {}, `Stood still ${when}`, stall.outcome && `, ${stall.outcome}`),
    stacks(stall, `${whose}, innermost call last`),
    stall.native.length > 0 && element("pre", {}, stall.native.join("\n")),
  ];
}

function crashPart({ at, type, message, traceback, times }) {
  const texts = traceback.includes(message) ? [traceback] : [message, traceback];
  const when = times > 1 ? `${plural(times, "time")} up to` : "at";
  return [
    element("h3", {}, `Failed ${when} ${clock(at)} with ${type}`),
    texts.filter(Boolean).map((text) => element("pre", { tabindex: 0 }, text)),
  ];
}

const attemptsTitle = ({ attempts, attemptCount }) =>
  attempts.length < attemptCount
    ? `${attempts.length} of ${plural(attemptCount, "attempt")}`
    : "Attempts";

function attemptRow({ start, end, host, pid, reused, outcome }) {
  const actor = `${reused ? "reused" : "new"} actor${pid ? ` on ${host}, pid ${pid}` : ""}`;
  return [`${clock(start)} to ${clock(end)}`, `${duration(end - start)}, ${actor}, ${outcome}`];
}

function stepsPart(run, trial) {
  const groups = stepGroups(run, trial);
  const steps = sum(groups.map((group) => group.steps));
  const tallest = largest(groups.map((group) => group.seconds / group.steps));
  const bar = (group) =>
    element("span", {
      style: `height: ${(100 * group.seconds) / group.steps / (tallest || 1)}%`,
      title: `${plural(group.steps, "step")}: ${duration(group.seconds)}`,
    });
  return titled("Steps", steps, () => [
    element(
      "p",
      {},
      `${plural(steps, "step")} of ${duration(sum(groups.map((g) => g.seconds)) / steps)} on `,
      `average. The longest took ${duration(trial.longestStep)}, checkpoints included.`,
      groups.length < steps && " Each bar is the mean of several.",
    ),
    element("div.steps", { role: "img", "aria-label": "Time by step" }, groups.map(bar)),
  ]);
}

/** Time by step, or by run of steps where there are too many. */
function stepGroups(run, trial) {
  const least = Math.ceil(sum(trial.blocks.map((block) => block.steps)) / MAX_STEP_BARS) || 1;
  const groups = [];
  let seconds = 0;
  for (const block of trial.blocks) {
    seconds += secondsIn(run, block, "training");
    if (!block.steps) continue;
    if (!(groups.at(-1)?.steps < least)) groups.push({ steps: 0, seconds: 0 });
    groups.at(-1).steps += block.steps;
    groups.at(-1).seconds += seconds;
    seconds = 0;
  }
  return groups;
}

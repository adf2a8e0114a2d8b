// Unpacks the run from the page, and works out once what several parts need.

import { byId } from "../kit/dom.js";
import { firstAfter, overlap } from "../kit/numbers.js";

/** @param {string} phase */
export const holdsResources = (phase) => phase !== "queued" && phase !== "paused";

/** @returns {Promise<Run>} */
export async function loadRun() {
  const text = atob(/** @type {HTMLTemplateElement} */ (byId("data")).content.textContent);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(unpacked).json();
  /** @type {[Run, PackedTrial[]]} */
  const [run, packedTrials] = [data, data.trials];

  run.seconds = Math.max(run.seconds, 0.001);
  run.trials = packedTrials.map((trial, index) => unpackTrial(run, trial, index));
  run.trialsById = new Map(run.trials.map((trial) => [trial.id, trial]));
  addBacklog(run);
  return run;
}

/** @param {Run} run @param {PackedTrial} packed @param {number} index @returns {Trial} */
function unpackTrial({ phases, ticks, nodes }, packed, index) {
  /** @type {Record<string, number>} */
  const seconds = {};
  let held = 0;
  phases.forEach((phase, i) => {
    seconds[phase] = packed.seconds[i];
    if (holdsResources(phase)) held += seconds[phase];
  });
  const blocks = packed.blocks.map(([start, length, steps, spent]) => ({
    start: start / ticks,
    end: (start + length) / ticks,
    steps,
    phase: Array.isArray(spent) ? null : phases[spent],
    mix: Array.isArray(spent) ? spent.map((part) => part / ticks) : null,
  }));
  for (const attempt of packed.attempts) {
    const { host = "", name = "unknown" } = nodes[attempt.nodeId ?? ""] ?? {};
    Object.assign(attempt, { host, node: name });
  }
  return Object.assign(packed, { index, seconds, held, blocks });
}

/** @param {Run} run @param {Block} block @param {string} phase */
export function secondsIn(run, block, phase) {
  if (block.mix) return block.mix[run.phases.indexOf(phase)];
  return block.phase === phase ? block.end - block.start : 0;
}

/** @param {Run} run Each moment gets the mean number of trials that waited for the driver. */
function addBacklog(run) {
  const { moments } = run;
  for (const moment of moments) moment.backlog = 0;
  for (const trial of run.trials) {
    for (const block of trial.blocks) {
      const share = secondsIn(run, block, "waiting_for_driver") / (block.end - block.start);
      if (!(share > 0 && share < Infinity)) continue;
      for (let i = firstAfter(moments, block.start); moments[i]?.start < block.end; i++) {
        const moment = moments[i];
        moment.backlog += (share * overlap(moment, block)) / (moment.end - moment.start);
      }
    }
  }
}

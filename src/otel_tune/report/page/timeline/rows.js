// Which trials go in which lane.

import { groupBy } from "../kit/numbers.js";

/**
 * @typedef {Stretch & {trial: Trial}} Stay
 * @typedef {{label: string, beginsGroup?: boolean, stays: Stay[]}} Row
 */

/** @param {Trial} trial @returns {Stay[]} */
const wholeLife = (trial) => [{ trial, start: 0, end: Infinity }];

/** @param {Trial[]} trials @returns {Row[]} */
export const rowsByTrial = (trials) =>
  trials.map((trial) => ({ label: trial.id, stays: wholeLife(trial) }));

/**
 * Each node gets as many lanes as it ran trials at once. Trials that ran nowhere come last.
 * @param {Trial[]} trials
 * @returns {Row[]}
 */
export function rowsByNode(trials) {
  const stays = trials.flatMap((trial) =>
    trial.attempts.map(({ start, end, node }) => ({ trial, start, end, node })),
  );
  const nodes = [...groupBy(stays, (stay) => stay.node)]
    .sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }))
    .flatMap(([node, own]) => group(node, packed(own)));
  const unstarted = trials.filter((trial) => !trial.attempts.length);
  return [...nodes, ...group("not started", unstarted.map(wholeLife))];
}

/** @param {string} label @param {Stay[][]} lanes */
const group = (label, lanes) =>
  lanes.map((stays, i) => ({ label: i ? "" : label, beginsGroup: !i, stays }));

/** @param {Stay[]} stays */
function packed(stays) {
  /** @type {Stay[][]} */
  const lanes = [];
  for (const stay of stays.sort((a, b) => a.start - b.start)) {
    const free = lanes.find((lane) => lane[lane.length - 1].end <= stay.start);
    if (free) free.push(stay);
    else lanes.push([stay]);
  }
  return lanes;
}

// Which trials go in which lane.

import { groupBy } from "../kit/numbers.js";

/**
 * @typedef {Stretch & {trial: Trial, mix?: number[]}} Stay With its seconds by phase, once known.
 * @typedef {{label: string, beginsGroup?: boolean, stays: Stay[]}} Row
 */

/** @param {Trial} trial @returns {Stay[]} */
const wholeLife = (trial) => [{ trial, start: 0, end: Infinity }];

/** @param {Trial[]} trials @returns {Row[]} */
export const rowsByTrial = (trials) =>
  trials.map((trial) => ({ label: trial.id, stays: wholeLife(trial) }));

/**
 * Each node's stays, in the order in which they began.
 * @param {Run} run
 * @returns {[node: string, stays: Stay[]][]}
 */
export function staysByNode(run) {
  const stays = run.trials.flatMap((trial) =>
    trial.attempts.map(({ start, end, node }) => ({ trial, start, end, node })),
  );
  stays.sort((a, b) => a.start - b.start);
  return [...groupBy(stays, (stay) => stay.node)].sort(([a], [b]) =>
    a.localeCompare(b, "en", { numeric: true }),
  );
}

/**
 * Each node gets as many lanes as it ran trials at once. Trials that ran nowhere come last.
 * @param {Store} store
 * @param {ReturnType<typeof staysByNode>} byNode
 * @returns {Row[]}
 */
export function rowsByNode(store, byNode) {
  const nodes = byNode.flatMap(([node, stays]) =>
    group(node, packed(stays.filter(({ trial }) => store.isShown(trial)))),
  );
  const unstarted = store.shown.filter((trial) => !trial.attempts.length);
  return [...nodes, ...group("not started", unstarted.map(wholeLife))];
}

/** @param {string} label @param {Stay[][]} lanes */
const group = (label, lanes) =>
  lanes.map((stays, i) => ({ label: i ? "" : label, beginsGroup: !i, stays }));

/** @param {Stay[]} stays In order. */
function packed(stays) {
  /** @type {Stay[][]} */
  const lanes = [];
  for (const stay of stays) {
    const free = lanes.find((lane) => lane[lane.length - 1].end <= stay.start);
    if (free) free.push(stay);
    else lanes.push([stay]);
  }
  return lanes;
}

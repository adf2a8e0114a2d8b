// Which settings go with slow steps or with trouble, beyond what chance would give.
//
// One test serves both. Mark the trials that failed, or as many of the slowest as a group has
// members. A group stands out if a random draw of its size would hardly ever hold so many of them.

import { duration, number, percent } from "../kit/format.js";
import { median, sum } from "../kit/numbers.js";
import { sizes } from "./groups.js";

/** @import { Setting } from "./groups.js" */
/** @typedef {{setting: Setting, group: number, outcome: string, chance: number, says: string}} Effect */

// At most this share of runs in which no setting matters are told that one does.
const FALSE_ALARMS = 0.05;
// In a large run a smaller difference is certain, and of no use.
const MIN_RATIO = 1.25;

/** @type {{name: string, happened: (trial: Trial) => boolean}[]} */
export const TROUBLES = [
  { name: "failed", happened: (trial) => trial.crashes.length > 0 },
  { name: "diverged", happened: (trial) => Boolean(trial.diverged) },
  { name: "stalled", happened: (trial) => trial.stalls.length > 0 },
];

/** @param {Trial[]} byPace Not empty, and sorted by it. */
export const medianStep = (byPace) => median(byPace.map((trial) => trial.pace ?? 0));

/**
 * For each setting and outcome, the group that stands out most, if any does. The surest first.
 * @param {Setting[]} settings
 * @param {Trial[]} started
 * @param {Trial[]} byPace Those that have taken a step, the quickest first.
 */
export function effectsIn(settings, started, byPace) {
  /** @param {Trial[]} trials */
  const indexes = (trials) => trials.map(({ index }) => index);
  const [all, paced] = [indexes(started), indexes(byPace)];
  const troubles = TROUBLES.map(({ name, happened }) => ({
    name,
    hit: indexes(started.filter(happened)),
  })).filter(({ hit }) => hit.length);
  const groups = sum(settings.map(({ values }) => values.length));
  const limit = FALSE_ALARMS / (groups * (troubles.length + 1));
  return settings
    .flatMap((setting) => [
      slow(setting, byPace, paced, limit),
      ...troubles.map(({ name, hit }) => troubled(setting, name, hit, all)),
    ])
    .flatMap((effects) => effects.sort(bySureness).slice(0, 1))
    .filter(({ chance }) => chance < limit)
    .sort(bySureness);
}

/** @param {Effect} a @param {Effect} b */
const bySureness = (a, b) => a.chance - b.chance;

/**
 * @param {Setting} setting
 * @param {Trial[]} byPace
 * @param {number[]} paced Their indexes.
 * @param {number} limit
 * @returns {Effect[]}
 */
function slow(setting, byPace, paced, limit) {
  return sizes(setting, paced).flatMap((size, group) => {
    if (!size || size === paced.length) return [];
    let first = paced.length - size;
    // Ties with the quickest of the slow count as slow too.
    while (byPace[first - 1]?.pace === byPace[first].pace) first--;
    const hits = sizes(setting, paced.slice(first))[group];
    const chance = chanceOf(hits, size, paced.length - first, paced.length);
    if (chance >= limit) return [];
    const [own, rest] = [true, false].map((isMember) =>
      medianStep(byPace.filter(({ index }) => (setting.groupOf[index] === group) === isMember)),
    );
    if (own < MIN_RATIO * rest) return [];
    const says = `the median step takes ${duration(own)}, against ${duration(rest)} in the rest`;
    return [{ setting, group, outcome: "slow", chance, says }];
  });
}

/**
 * @param {Setting} setting
 * @param {string} outcome
 * @param {number[]} hit The indexes of the trials that had it.
 * @param {number[]} all
 * @returns {Effect[]}
 */
function troubled(setting, outcome, hit, all) {
  const groups = sizes(setting, all);
  return sizes(setting, hit).flatMap((hits, group) => {
    const size = groups[group];
    const rest = (hit.length - hits) / (all.length - size);
    if (!hits || !(hits / size >= MIN_RATIO * rest)) return [];
    const own = `${number(hits)} of ${number(size)} trials ${outcome} (${percent(hits / size)})`;
    const says = `${own}, against ${rest ? percent(rest) : "none"} of the rest`;
    return [
      { setting, group, outcome, chance: chanceOf(hits, size, hit.length, all.length), says },
    ];
  });
}

const logFactorials = [0];

/** @param {number} n */
function logFactorial(n) {
  for (let i = logFactorials.length; i <= n; i++)
    logFactorials[i] = logFactorials[i - 1] + Math.log(i);
  return logFactorials[n];
}

/** @param {number} n @param {number} k */
const logChoose = (n, k) => logFactorial(n) - logFactorial(k) - logFactorial(n - k);

/**
 * Fisher's exact test: the chance of at least `hits` marked ones in a random draw.
 * @param {number} hits
 * @param {number} drawn
 * @param {number} marked
 * @param {number} all
 */
export function chanceOf(hits, drawn, marked, all) {
  let chance = 0;
  for (let k = hits; k <= Math.min(drawn, marked); k++) {
    const ways = logChoose(marked, k) + logChoose(all - marked, drawn - k);
    chance += Math.exp(ways - logChoose(all, drawn));
  }
  return chance;
}

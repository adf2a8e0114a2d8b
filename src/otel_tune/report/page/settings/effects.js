// Which settings go with slow steps or with trouble, beyond what chance would give.
//
// One test serves both. Mark the trials that failed, or as many of the slowest as a group has
// members. A group stands out if a random draw of its size would hardly ever hold so many of them.

import { duration, number, percent } from "../kit/format.js";
import { median } from "../kit/numbers.js";
import { split } from "./groups.js";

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
export const medianStep = (byPace) => median(byPace.map((trial) => trial.meanStep ?? 0));

/**
 * For each setting and outcome, the group that stands out most, if any does. The surest first.
 * @param {Setting[]} settings
 * @param {Trial[]} started
 * @param {Trial[]} byPace Those that have taken a step, the quickest first.
 */
export function effectsIn(settings, started, byPace) {
  const troubles = TROUBLES.map(({ name, happened }) => ({ name, hit: started.filter(happened) }));
  const seen = troubles.filter(({ hit }) => hit.length);
  const tests =
    settings.reduce((count, { values }) => count + values.length, 0) * (seen.length + 1);
  const limit = FALSE_ALARMS / tests;
  return settings
    .flatMap((setting) => {
      const groups = split(setting, started);
      const found = seen.map(({ name, hit }) =>
        troubled(setting, groups, name, hit, started.length),
      );
      return [slow(setting, byPace, limit), ...found].flatMap((each) =>
        each.sort(bySureness).slice(0, 1),
      );
    })
    .filter(({ chance }) => chance < limit)
    .sort(bySureness);
}

/** @param {Effect} a @param {Effect} b */
const bySureness = (a, b) => a.chance - b.chance;

/** @param {Setting} setting @param {Trial[]} byPace @param {number} limit @returns {Effect[]} */
function slow(setting, byPace, limit) {
  return split(setting, byPace).flatMap((members, group) => {
    if (!members.length || members.length === byPace.length) return [];
    // Ties with the last of the slowest count as slow too.
    const least = byPace[byPace.length - members.length].meanStep ?? 0;
    /** @param {Trial[]} trials */
    const slowAmong = (trials) =>
      trials.length - 1 - trials.findLastIndex((t) => (t.meanStep ?? 0) < least);
    const chance = chanceOf(slowAmong(members), members.length, slowAmong(byPace), byPace.length);
    if (chance >= limit) return [];
    const others = byPace.filter(({ index }) => setting.groupOf[index] !== group);
    const [own, rest] = [medianStep(members), medianStep(others)];
    if (own < MIN_RATIO * rest) return [];
    const says = `the median step takes ${duration(own)}, against ${duration(rest)} in the rest`;
    return [{ setting, group, outcome: "slow", chance, says }];
  });
}

/**
 * @param {Setting} setting
 * @param {Trial[][]} groups
 * @param {string} outcome
 * @param {Trial[]} hit
 * @param {number} all
 * @returns {Effect[]}
 */
function troubled(setting, groups, outcome, hit, all) {
  return split(setting, hit).flatMap(({ length: hits }, group) => {
    const size = groups[group].length;
    const rest = (hit.length - hits) / (all - size);
    if (!hits || !(hits / size >= MIN_RATIO * rest)) return [];
    const own = `${number(hits)} of ${number(size)} trials ${outcome} (${percent(hits / size)})`;
    const says = `${own}, against ${rest ? percent(rest) : "none"} of the rest`;
    return [{ setting, group, outcome, chance: chanceOf(hits, size, hit.length, all), says }];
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

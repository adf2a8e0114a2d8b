// A profile as page_profile.py packs it, and the sums that are made of it.

import { addTo, groupBy, heaviest, sum } from "../kit/numbers.js";

/** The stages that are offered together, as `steps`. */
export const IN_STEPS = ["first_step", "early", "late"];

// The folder below which Python keeps packages, or else the standard library.
const PACKAGE = /^(?:.*[\\/](?:site|dist)-packages|.*[\\/]python3[.\dt]*)[\\/]([^\\/.]+)/;

/** @type {ProfileFrame[] | undefined} The run's stacks and the trials' all refer to these. */
let frames;
/** @type {WeakMap<Profile, Place[]>} */
const unpacked = new WeakMap();

/** @param {Run} run @param {Profile | null | undefined} profile @returns {Place[]} */
export function placesOf(run, profile) {
  if (!profile || !run.profile) return [];
  frames ??= framesOf(run.profile);
  const all = frames;
  const places =
    unpacked.get(profile) ??
    (profile.places ?? profile.totals ?? []).map(
      ([
        scope,
        category,
        samples,
        ticks,
        running,
        waited,
        stage = "steps",
        stack = [],
        blamed,
      ]) => ({
        scope,
        category,
        stage,
        samples,
        seconds: ticks / run.ticks,
        running: running / run.ticks,
        waited: waited / run.ticks,
        stack: stack.map((index) => all[index]),
        blamed: all[blamed ?? -1],
      }),
    );
  unpacked.set(profile, places);
  return places;
}

/** @param {RunProfile} profile */
const framesOf = ({ frames, files }) =>
  frames.map(([name, index, line, isUsers]) => ({
    function: name,
    file: files[index],
    line,
    is_users: isUsers,
    key: `${index} ${name}`,
    package: PACKAGE.exec(files[index])?.[1],
  }));

/** @param {Frame} frame What a search looks in. The quotation marks let it ask for a whole name. */
export const frameText = (frame) => `"${frame.function}" ${frame.file}`;

/**
 * The scope and stage that have most of a function's time, and the search that finds it there.
 * @param {Run} run
 * @param {Profile | null | undefined} profile
 * @param {Frame} frame
 */
export function whereSampled(run, profile, frame) {
  const places = placesOf(run, profile).filter(({ stack }) =>
    stack.some((each) => each.function === frame.function && each.file === frame.file),
  );
  if (!places.length) return undefined;
  /** @param {Place} place */
  const stageOf = ({ stage }) => (IN_STEPS.includes(stage) ? "steps" : stage);
  const groups = [...groupBy(places, (place) => `${place.scope} ${stageOf(place)}`).values()];
  const [place] = heaviest(groups.map((group) => [group, secondsOf(group)]));
  return { scope: place.scope, stage: stageOf(place), search: frameText(frame) };
}

/** @param {Place[]} places */
export const secondsOf = (places) => sum(places.map((place) => place.seconds));

/** @param {Place[]} places */
export function secondsByCategory(places) {
  /** @type {Record<string, number>} */
  const totals = {};
  for (const { category, seconds } of places) totals[category] = (totals[category] ?? 0) + seconds;
  return totals;
}

/** @param {Place[]} places */
export function secondsByState(places) {
  const running = sum(places.map((place) => place.running));
  const waited = sum(places.map((place) => place.waited));
  const blocked = secondsOf(places) - running - waited;
  // Less than this is left by rounding.
  return { running, waiting_for_a_core: waited, blocked: blocked < 0.0005 ? 0 : blocked };
}

/** @param {Place[]} places A row for each function that is blamed, as `Profile.hotspots` gives. */
export function hotspots(places) {
  const whole = secondsOf(places) || 1;
  return [...groupBy(places, (place) => place.blamed?.key).values()].flatMap((own) => {
    /** @type {Map<ProfileFrame, number>} */
    const lines = new Map();
    for (const { blamed, seconds } of own) if (blamed) addTo(lines, blamed, seconds);
    if (!lines.size) return [];
    const [seconds, category] = [secondsOf(own), heaviest(Object.entries(secondsByCategory(own)))];
    return [{ frame: heaviest(lines), seconds, share: seconds / whole, category }];
  });
}

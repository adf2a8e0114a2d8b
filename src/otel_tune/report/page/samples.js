// A profile as page_profile.py describes it, and the sums that are made of it.

import { sum } from "./format.js";

// The folder below which Python keeps packages, or else the standard library.
const PACKAGE = /^(?:.*[\\/](?:site|dist)-packages|.*[\\/]python3[.\dt]*)[\\/]([^\\/.]+)/;

/** The frames to which the run's stacks and the trials' all refer. */
function allFrames({ profile }) {
  profile.allFrames ??= profile.frames.map(([name, index, line, isUsers]) => {
    const file = profile.files[index];
    const key = `${index} ${name}`;
    return { function: name, file, line, isUsers, key, package: PACKAGE.exec(file)?.[1] };
  });
  return profile.allFrames;
}

/** A row of `totals` is a place with no stack, and with the stages of the steps summed. */
export function placesOf(run, { places, totals }) {
  const frames = allFrames(run);
  return (places ?? totals).map(
    ([scope, category, samples, ticks, running, waited, stage = "steps", stack = [], blamed]) => ({
      scope,
      category,
      stage,
      samples,
      seconds: ticks / run.ticks,
      running: running / run.ticks,
      waited: waited / run.ticks,
      stack: stack.map((index) => frames[index]),
      blamed: frames[blamed],
    }),
  );
}

export const secondsOf = (places) => sum(places.map((place) => place.seconds));

export function secondsByCategory(places) {
  const totals = {};
  for (const { category, seconds } of places) totals[category] = (totals[category] ?? 0) + seconds;
  return totals;
}

export function secondsByState(places) {
  const running = sum(places.map((place) => place.running));
  const waited = sum(places.map((place) => place.waited));
  const blocked = secondsOf(places) - running - waited;
  // Less than this is left by rounding.
  return { running, waiting_for_a_core: waited, blocked: blocked < 0.0005 ? 0 : blocked };
}

export const addTo = (map, key, seconds) => map.set(key, (map.get(key) ?? 0) + seconds);

/** The key with the most seconds. */
export const heaviest = (pairs) => [...pairs].reduce((a, b) => (b[1] > a[1] ? b : a))[0];

/** A row for each function to which time is put down, as `Profile.hotspots` gives them. */
export function hotspots(places) {
  const groups = new Map();
  for (const place of places.filter(({ blamed }) => blamed)) {
    const { blamed, seconds } = place;
    if (!groups.has(blamed.key)) groups.set(blamed.key, { own: [], lines: new Map() });
    groups.get(blamed.key).own.push(place);
    addTo(groups.get(blamed.key).lines, blamed, seconds);
  }
  return [...groups.values()].map(({ own, lines }) => ({
    frame: heaviest(lines),
    seconds: secondsOf(own),
    category: heaviest(Object.entries(secondsByCategory(own))),
  }));
}

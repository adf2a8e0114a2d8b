// "Inside the steps": the profile of the chosen trial, or else of the run.

import { byId, element, fill, link, reveal } from "../kit/dom.js";
import { duration, label, located, number, percent, plural } from "../kit/format.js";
import { sum } from "../kit/numbers.js";
import { shareBar, shareLegend, shares } from "../kit/parts.js";
import { numberColumn, Table, timeColumn } from "../kit/table.js";
import { NO_TRIAL } from "../run/path.js";
import { FlameGraph } from "./flame.js";
import {
  frameText,
  hotspots,
  IN_STEPS,
  placesOf,
  secondsByCategory,
  secondsByState,
  secondsOf,
} from "./samples.js";

const ROWS_AT_FIRST = 6;
const SCOPES = {
  trial: "Trial threads",
  threads: "Other threads",
  children: "Child processes",
  ranks: "Ranks",
  workers: "Workers",
  driver: "Driver",
};
/** @type {Record<string, string>} */
const SUMMED_OVER = {
  threads: "threads",
  children: "processes",
  ranks: "ranks",
  workers: "workers",
};
const STAGES = {
  steps: "All steps",
  first_step: "First step",
  early: "Early steps",
  late: "Late steps",
  setup: "Set-up",
  save: "Save",
  restore: "Restore",
  stop: "Stop",
  any: "The whole time",
};
const ACCELERATOR_CAVEAT =
  "This run reserves an accelerator. GPU work is asynchronous, so a profile of the host can " +
  "mislead: time shows at the call that waits for the device, such as .item() or .cpu(), and " +
  "not at the one that queued the work.";

/** @param {Store} store */
export function showProfile(store) {
  const { run } = store;
  const whole = run.profile;
  if (!whole) return;
  const title = element("h2", { id: "profile-title" });
  const [scope, stage] = [menu(store, "scope", "Scope"), menu(store, "stage", "Stage")];
  const toRun = link("Show the whole run's", () => store.go({ ...NO_TRIAL, at: "profile" }));
  const [overview, sections] = [element("div", {}), element("div.sections", {})];
  const flame = new FlameGraph(store);
  const top = placeTable(store);
  const topPart = element("div.places", {}, element("h3", {}, "Top places"), top.element);
  fill(
    byId("profile"),
    element("div.toolbar", {}, title, scope, stage, toRun),
    overview,
    flame.element,
    element("div.pair", {}, topPart, sections),
  ).hidden = false;

  store.watch(["trial", "scope", "stage", "unfolded"], () => {
    const { trial, state } = store;
    const profile = trial ? trial.profile : whole;
    const places = placesOf(run, profile);
    offer(scope, SCOPES, state.scope, (name) => places.some((place) => place.scope === name));
    const inScope = places.filter((place) => place.scope === scope.value);
    offer(stage, STAGES, state.stage, (name) => inScope.some((place) => isIn(place, name)));
    const shown = inScope.filter((place) => isIn(place, stage.value));

    fill(title, "Inside the steps", trial && ` of trial ${trial.id}`);
    toRun.hidden = !trial;
    fill(
      overview,
      shown.length > 0 && overviewOf(whole, shown, !trial && run.trials.length > 1),
      trial && whatIsMissing(run, trial),
    );
    const withStacks = profile?.places ? shown : [];
    flame.show(withStacks);
    top.show(hotspots(withStacks));
    flame.element.hidden = topPart.hidden = !withStacks.length;
    fill(sections, profile && sectionsOf(run, profile)).hidden = !profile?.sections;
  });
}

/** @param {Place} place @param {string} stage */
const isIn = (place, stage) =>
  place.stage === stage || (stage === "steps" && IN_STEPS.includes(place.stage));

/** @param {Store} store @param {"scope" | "stage"} key @param {string} name */
function menu(store, key, name) {
  const select = element("select", { "aria-label": name });
  select.onchange = () => store.go({ [key]: select.value, call: "" });
  return select;
}

/**
 * Lists the choices that have samples, and picks the wanted one if it is among them.
 * @param {HTMLSelectElement} select
 * @param {Record<string, string>} titles
 * @param {string} wanted
 * @param {(name: string) => boolean} hasSamples
 */
function offer(select, titles, wanted, hasSamples) {
  const names = Object.keys(titles).filter(hasSamples);
  fill(
    select,
    names.map((name) => element("option", { value: name }, titles[name])),
  ).hidden = !names.length;
  if (names.includes(wanted)) select.value = wanted;
  select.disabled = names.length < 2;
}

/** @param {Run} run @param {Trial} trial */
function whatIsMissing(run, { id, profile }) {
  if (!profile) return element("p.aside", {}, "The recording has no samples of this trial.");
  return (
    profile.totals &&
    element(
      "p.aside.left-out",
      {},
      profile.totals.length > 0 && "This page has its totals but not its stacks. ",
      element("kbd", {}, `otel-tune profile ${run.runId} --trial ${id}`),
      " prints its whole profile, unless the recording has been compacted.",
    )
  );
}

/** @param {RunProfile} whole @param {Place[]} places @param {boolean} isOfManyTrials */
function overviewOf({ enoughSamples, usesAccelerator }, places, isOfManyTrials) {
  const samples = sum(places.map((place) => place.samples));
  const isEnough = samples >= enoughSamples;
  // As `Profile.margin`: two standard errors of a share that is a half.
  const margin = plural(Math.ceil(100 / Math.sqrt(Math.max(1, samples))), "point");
  const [{ scope }] = places;
  const over = [SUMMED_OVER[scope], isOfManyTrials && scope !== "driver" && "trials"].filter(
    Boolean,
  );
  /** @param {string} name @param {Share[]} parts */
  const split = (name, parts) => element(`div.${name}`, {}, shareBar(parts), shareLegend(parts));
  return [
    element(
      "p.aside.sampled",
      {},
      `${duration(secondsOf(places))} in ${plural(samples, "sample")}`,
      over.length > 0 && `, summed over ${over.join(" and ")}`,
      ".",
      SUMMED_OVER[scope] &&
        " That can exceed wall time, and does not add to the trial threads' time.",
      isEnough && ` A share may be off by ${margin}.`,
    ),
    !isEnough && element("p.caveat", {}, `Too few samples: a share may be off by ${margin}.`),
    usesAccelerator && scope !== "driver" && element("p.caveat", {}, ACCELERATOR_CAVEAT),
    element(
      "div.pair",
      {},
      split("categories", shares(secondsByCategory(places))),
      split("states", shares(secondsByState(places))),
    ),
  ];
}

/** @param {Store} store */
function placeTable(store) {
  /** @param {Frame} frame */
  const find = (frame) => {
    store.go({ search: frameText(frame), call: "" });
    reveal("profile", "nearest");
  };
  /** @type {import("../kit/table.js").Column<ReturnType<typeof hotspots>[number]>[]} */
  const columns = [
    timeColumn("time", (spot) => spot.seconds),
    numberColumn("share", (spot) => spot.share, percent),
    {
      title: "in",
      kind: "long",
      value: (spot) => spot.frame.function,
      cell: ({ frame }) => link(located(frame), () => find(frame), { title: frame.file }),
    },
    { title: "mostly", value: (spot) => label(spot.category) },
  ];
  return new Table(columns, "-time", ROWS_AT_FIRST);
}

/** @param {Run} run @param {Profile} profile */
function sectionsOf(run, { sections = [], sectionCount = 0 }) {
  /** @type {import("../kit/table.js").Column<[string, number]>[]} */
  const columns = [
    timeColumn("time", ([, ticks]) => ticks / run.ticks),
    { title: "section", kind: "long", value: ([name]) => name },
  ];
  const table = new Table(columns, "-time", ROWS_AT_FIRST);
  table.show(sections);
  const cut =
    sections.length < sectionCount && ` The longest ${sections.length} of ${number(sectionCount)}.`;
  return [
    element("h3", {}, "Sections"),
    table.element,
    element("p.aside", {}, "Timed exactly, over all scopes and stages.", cut),
  ];
}

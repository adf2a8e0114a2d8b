// "Inside the steps": the profile of the run, or of one trial.

import { byId, element, fill } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { duration, fineShare, label, located, number, percent, plural, sum } from "./format.js";
import { legendEntry, shareBar, shares } from "./parts.js";
import { hotspots, placesOf, secondsByCategory, secondsByState, secondsOf } from "./samples.js";
import { sortableTable } from "./table.js";

const PROFILE_TITLE = "Inside the steps";
const PLACES_AT_FIRST = 6;
const SCOPES = {
  trial: { title: "Trial threads" },
  threads: { title: "Other threads", summedOver: "threads" },
  children: { title: "Child processes", summedOver: "processes" },
  ranks: { title: "Ranks", summedOver: "ranks" },
  workers: { title: "Workers", summedOver: "workers" },
  driver: { title: "Driver" },
};
const STAGES = {
  steps: { title: "All steps", also: ["first_step", "early", "late"] },
  first_step: { title: "First step" },
  early: { title: "Early steps" },
  late: { title: "Late steps" },
  setup: { title: "Set-up" },
  save: { title: "Save" },
  restore: { title: "Restore" },
  stop: { title: "Stop" },
  any: { title: "The whole time" },
};
const ACCELERATOR_CAVEAT =
  "This run reserves an accelerator. GPU work is asynchronous, so a profile of the host can " +
  "mislead: time shows at the call that waits for the device, such as .item() or .cpu(), and " +
  "not at the one that queued the work.";

export function showProfile(run) {
  if (!run.profile) return byId("profile").remove();
  const title = element("h2", { id: "profile-title" }, PROFILE_TITLE);
  return fill(byId("profile"), profileView(run, run.profile, title, "h3"));
}

export function trialProfilePart(run, { id, profile }) {
  if (!run.profile || !profile) return null;
  const note =
    profile.totals &&
    element(
      "p.aside.left-out",
      {},
      profile.totals.length ? "This page has its totals but not its stacks. " : "",
      element("kbd", {}, `otel-tune profile ${run.runId} --trial ${id}`),
      " prints its whole profile, unless the recording has been compacted.",
    );
  const title = element("h3", {}, PROFILE_TITLE);
  return element("div.profile", {}, profileView(run, profile, title, "h4", note));
}

function profileView(run, profile, title, subheading, note) {
  const places = placesOf(run, profile);
  const titled = (name, ...content) =>
    element("div", {}, element(subheading, {}, name), ...content);
  const sections = profile.sections && titled("Sections", sectionTable(run, profile));
  if (!places.length) return [title, note, sections];

  const scope = element("select", { "aria-label": "Scope", change: chooseScope });
  const stage = element("select", { "aria-label": "Stage", change: refresh });
  const overview = element("div", {});
  const flame = profile.places && new FlameGraph();
  const top = flame && titled("Top places");
  const listPlaces = flame && placeTable(top, (frame) => flame.find(frame));

  const chosen = (scopeName, stageName) =>
    places.filter(
      (place) =>
        place.scope === scopeName &&
        (place.stage === stageName || STAGES[stageName].also?.includes(place.stage)),
    );

  function chooseScope() {
    offer(stage, STAGES, (name) => chosen(scope.value, name).length);
    refresh();
  }

  function refresh() {
    const shown = chosen(scope.value, stage.value);
    fill(overview, profileOverview(run, shown, SCOPES[scope.value], profile === run.profile));
    flame?.show(shown);
    listPlaces?.(shown);
  }

  offer(scope, SCOPES, (name) => places.some((place) => place.scope === name));
  chooseScope();
  return [
    element("div.toolbar", {}, title, scope, stage),
    overview,
    note,
    flame?.element,
    element("div.pair", {}, top, sections),
  ];
}

/** Lists the choices that have samples, and keeps the present one if it is among them. */
function offer(select, choices, hasSamples) {
  const before = select.value;
  const names = Object.keys(choices).filter(hasSamples);
  fill(
    select,
    names.map((name) => element("option", { value: name }, choices[name].title)),
  );
  if (names.includes(before)) select.value = before;
  select.disabled = names.length < 2;
}

function profileOverview(run, places, { summedOver }, isRun) {
  const samples = sum(places.map((place) => place.samples));
  const isEnough = samples >= run.profile.enoughSamples;
  // As `Profile.margin`: two standard errors of a share that is a half.
  const margin = plural(Math.ceil(100 / Math.sqrt(Math.max(1, samples))), "point");
  const isDriver = places[0].scope === "driver";
  const isOfMany = isRun && !isDriver && run.trials.length > 1;
  const over = [summedOver, isOfMany && "trials"].filter(Boolean);
  return [
    element(
      "p.aside.sampled",
      {},
      `${duration(secondsOf(places))} in ${plural(samples, "sample")}`,
      over.length > 0 && `, summed over ${over.join(" and ")}`,
      ".",
      summedOver && " That can exceed wall time, and does not add to the trial threads' time.",
      isEnough && ` A share may be off by ${margin}.`,
    ),
    !isEnough && element("p.caveat", {}, `Too few samples: a share may be off by ${margin}.`),
    run.profile.usesAccelerator && !isDriver && element("p.caveat", {}, ACCELERATOR_CAVEAT),
    element(
      "div.pair",
      {},
      splitPart("categories", shares(secondsByCategory(places))),
      splitPart("states", shares(secondsByState(places))),
    ),
  ];
}

function splitPart(name, parts) {
  const entry = ([use, share]) => legendEntry(use, `${label(use)} ${percent(share)}`);
  const entries = parts.filter(([, share]) => share >= 0.005).map(entry);
  return element(`div.${name}`, {}, shareBar(parts), element("ul.legend", {}, entries));
}

/** Returns a function that sets the places. */
function placeTable(parent, choose) {
  const time = timeColumn();
  const link = ({ frame }) =>
    element(
      "button.plain.link",
      { type: "button", title: frame.file, click: () => choose(frame) },
      located(frame),
    );
  const columns = [
    time,
    { title: "share", kind: "number", value: (s) => s.share, cell: (s) => fineShare(s.share) },
    { title: "in", kind: "long", value: (spot) => spot.frame.function, cell: link },
    { title: "mostly", value: (spot) => label(spot.category) },
  ];
  parent.classList.add("places");
  const setRows = sortableTable(parent, columns, time, PLACES_AT_FIRST);
  return (places) => {
    const whole = secondsOf(places) || 1;
    setRows(hotspots(places).map((spot) => ({ ...spot, share: spot.seconds / whole })));
  };
}

function sectionTable(run, { sections, sectionCount }) {
  const parent = element("div.sections", {});
  const time = timeColumn();
  const columns = [time, { title: "section", kind: "long", value: (row) => row.name }];
  const rows = sections.map(([name, ticks]) => ({ name, seconds: ticks / run.ticks }));
  sortableTable(parent, columns, time, PLACES_AT_FIRST)(rows);
  return [
    parent,
    element(
      "p.aside",
      {},
      "Timed exactly, over all scopes and stages.",
      rows.length < sectionCount && ` The longest ${rows.length} of ${number(sectionCount)}.`,
    ),
  ];
}

const timeColumn = () => ({
  title: "time",
  kind: "number",
  value: (row) => row.seconds,
  cell: (row) => duration(row.seconds),
});

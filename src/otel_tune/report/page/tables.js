// The tables of trials and of the driver's work.

import { byId, element } from "./dom.js";
import { duration, label, measure, number, percent } from "./format.js";
import { holdsResources } from "./model.js";
import { shareBar, shares } from "./parts.js";
import { sortableTable } from "./table.js";

// A phase in which no trial spent this long is not worth a column.
const MIN_SECONDS = 0.05;
const LONG_FRACTION = /^-?\d+\.\d{7,}(e-\d+)?$/;

const numeric = (title, value, show) => ({
  title,
  kind: "number",
  value,
  cell: (row) => show(value(row)),
});
const timed = (title, value) => numeric(title, value, (spent) => (spent ? duration(spent) : "–"));

/** Returns a function that sets which trials are listed. */
export function trialTable(run, open) {
  const held = timed("held for", (trial) => trial.held);
  const phases = run.phases.filter((phase) =>
    run.trials.some((trial) => trial.seconds[phase] >= MIN_SECONDS),
  );
  const columns = [
    {
      title: "trial",
      value: (trial) => trial.id,
      cell: (trial) =>
        element("button.plain.link", { type: "button", click: () => open(trial) }, trial.id),
    },
    {
      title: "status",
      value: (trial) => trial.status,
      cell: (trial) => element(`span.${trial.status}`, {}, trial.status),
    },
    numeric("steps", (trial) => trial.iterations, number),
    run.trials.some((trial) => trial.objective !== null) &&
      numeric(run.metric, (trial) => trial.objective, measure),
    held,
    {
      title: "how it was spent",
      kind: "number",
      value: (trial) => (trial.held ? trial.seconds.training / trial.held : null),
      cell: heldBar,
    },
    ...phases.map((phase) => timed(label(phase), (trial) => trial.seconds[phase])),
    { title: "config", kind: "long", value: (trial) => configText(run, trial) },
  ];
  return sortableTable(byId("trials"), columns.filter(Boolean), held, 25);
}

export function culpritTable(run) {
  const time = timed("time", (culprit) => culprit.seconds);
  const columns = [
    time,
    numeric("of the run", (culprit) => culprit.seconds / run.seconds, percent),
    numeric("calls", (culprit) => culprit.calls, number),
    timed("mean", (culprit) => (culprit.calls ? culprit.seconds / culprit.calls : null)),
    timed("longest", (culprit) => culprit.longest),
    { title: "kind", value: (culprit) => culprit.work },
    { title: "in", kind: "long", value: (culprit) => culprit.name },
  ];
  byId("culprits").hidden = !run.driver.culprits.length;
  sortableTable(byId("culprits"), columns, time, 8)(run.driver.culprits);
}

function heldBar(trial) {
  const held = Object.entries(trial.seconds).filter(([phase]) => holdsResources(phase));
  const parts = shares(trial.uses ?? Object.fromEntries(held));
  parts.sort(([a], [b]) => (b === "training") - (a === "training"));
  return shareBar(parts, { labelled: false });
}

function configText(run, trial) {
  return (trial.config.length ? trial.config : run.sharedConfig)
    .map(([key, value]) => `${key}=${LONG_FRACTION.test(value) ? measure(Number(value)) : value}`)
    .join(", ");
}

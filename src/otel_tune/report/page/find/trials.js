// The table of the trials that are shown, and its export.

import { byId, element, link } from "../kit/dom.js";
import { label } from "../kit/format.js";
import { catchUp } from "../kit/later.js";
import { shareBar, shares } from "../kit/parts.js";
import { Table } from "../kit/table.js";
import { holdsResources } from "../run/load.js";
import { toTrial } from "../run/path.js";
import { downloadCsv } from "./csv.js";

/** @typedef {import("../kit/table.js").Column<Trial>} Column */

const ROWS_AT_FIRST = 25;
// A phase in which no trial spent this long is not worth a column.
const MIN_SECONDS = 0.05;

/** @param {Store} store */
export function showTrials(store) {
  const { run, fields } = store;
  const table = new Table(columnsOf(store), "-duration", ROWS_AT_FIRST);
  table.onSort = (sort) => store.go({ sort });
  byId("trials").append(table.element);
  const list = () => table.show(store.shown, store.state.sort);
  store.watch(["filter", "finding", "sort"], list, "trials");
  byId("export").onclick = () => {
    catchUp();
    downloadCsv(`${run.runId}-trials.csv`, fields.all, table.rows);
  };
}

/** @param {Store} store @returns {Column[]} */
function columnsOf(store) {
  const { run, fields } = store;
  const { id, status, steps, objective, duration, stepTime, node, error, marks } = fields.own;
  /** @param {Field} field */
  const isKnown = (field) => run.trials.some((trial) => field.texts(trial).length);
  /** @param {Trial} trial */
  const open = (trial) => link(trial.id, () => store.go(toTrial(trial, store.finding)));
  /** @param {Trial} trial */
  const marksCell = (trial) =>
    element(trial.diverged ? "span.DIVERGED" : "span", {}, marks.shown(trial));
  const phases = fields.phases.filter((field) =>
    run.trials.some((trial) => field.number(trial) >= MIN_SECONDS),
  );
  return [
    { ...columnOf(id, "trial"), cell: open },
    { ...columnOf(status), cell: (trial) => element(`span.${trial.status}`, {}, trial.status) },
    ...[marks].filter(isKnown).map((field) => ({ ...columnOf(field), cell: marksCell })),
    columnOf(steps),
    ...[objective].filter(isKnown).map((field) => columnOf(field, run.metric)),
    columnOf(duration),
    ...fields.varying.map((field) => columnOf(field)),
    {
      title: "how it was spent",
      kind: "number",
      value: (trial) => (trial.held ? trial.seconds.training / trial.held : null),
      cell: heldBar,
    },
    ...[stepTime, ...phases].map((field) => columnOf(field, label(field.name))),
    ...[node, error].filter(isKnown).map((field) => columnOf(field)),
  ];
}

/** @param {Field} field @returns {Column} */
const columnOf = (field, title = field.name) => ({
  title,
  name: field.name,
  kind: field.kind === "text" ? "text" : "number",
  value(trial) {
    const value = field.number(trial);
    return Number.isNaN(value) ? (field.texts(trial)[0] ?? null) : value;
  },
  cell: field.shown,
});

/** @param {Trial} trial */
function heldBar(trial) {
  const held = Object.entries(trial.seconds).filter(([phase]) => holdsResources(phase));
  const parts = shares(trial.uses ?? Object.fromEntries(held));
  parts.sort(([a], [b]) => Number(b === "training") - Number(a === "training"));
  return shareBar(parts, { labelled: false });
}

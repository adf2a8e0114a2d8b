// A trial's processes as a tree, and the stack of the one that is chosen.

import { element, link } from "../kit/dom.js";
import { located, number } from "../kit/format.js";
import { lineOf, stacks } from "../kit/stacks.js";
import { placesOf } from "../profile/samples.js";
import { NO_LINE, NO_PROCESS, toLine, toProcess } from "../run/path.js";
import { processesOf, processId } from "./tree.js";

/** @type {{key: "host" | "pid" | "cpu" | "memory" | "gpu" | "doing", title: string, kind: string}[]} */
const COLUMNS = [
  { key: "host", title: "host", kind: "text" },
  { key: "pid", title: "pid", kind: "number" },
  { key: "cpu", title: "CPU", kind: "number" },
  { key: "memory", title: "memory", kind: "number" },
  { key: "gpu", title: "GPU", kind: "number" },
  { key: "doing", title: "doing", kind: "doing" },
];
// Deeper rows would have no room left for their titles.
const MAX_INDENT = 8;

/** @param {Store} store @param {Trial} trial @returns {Child} */
export function processesPart(store, trial) {
  const processes = processesOf(store.run, trial);
  const { rows = [], count = 0 } = trial.tree ?? {};
  if (!processes.length && !count) return null;
  const isCut = rows.length < count;
  const columns = COLUMNS.filter(({ key }) => processes.some((process) => process[key]));
  const headings = [{ title: "process", kind: "text" }, ...columns].map(({ title, kind }) =>
    element(`th.${kind}`, { scope: "col" }, title),
  );
  const body = processes.map((process) => processRows(store, trial, process, columns));
  const head = element("thead", {}, element("tr", {}, headings));
  const leftOut = rows.length
    ? "Left out: those like one that is shown, or that ended long ago."
    : `Its ${number(count)} processes ended too long ago to be kept.`;
  return [
    element(
      "h3",
      {},
      isCut && rows.length ? `${rows.length} of ${number(count)} processes` : "Processes",
    ),
    element("div.table", {}, element("table.tree", {}, head, element("tbody", {}, body))),
    isCut && element("p.aside", {}, leftOut),
  ];
}

/** @param {Store} store @param {Trial} trial @param {Process} process @param {typeof COLUMNS} columns */
function processRows(store, trial, process, columns) {
  const isChosen = processId(process) === store.state.process;
  const { at, ...inPlace } = toProcess(process);
  const choose = () => store.go(isChosen ? NO_PROCESS : inPlace);
  const attributes = { "aria-expanded": isChosen, "data-process": processId(process) };
  return [
    element(
      `tr${process.isStill ? ".still" : ""}`,
      {},
      element(
        "td.process",
        { style: `--depth: ${Math.min(process.depth, MAX_INDENT)}` },
        link(process.title, choose, attributes),
      ),
      columns.map(({ key, kind }) => element(`td.${kind}`, {}, String(process[key] ?? ""))),
    ),
    isChosen &&
      element(
        "tr.opened",
        { id: "process" },
        element("td", { colspan: columns.length + 1 }, insideProcess(store, trial, process)),
      ),
  ];
}

/** @param {Store} store @param {Trial} trial @param {Process} process */
function insideProcess(store, trial, { stack = [], scope }) {
  const frame = lineOf(stack);
  const line = frame && toLine(store.run, trial, frame);
  const sampled = placesOf(store.run, trial.profile).some((place) => place.scope === scope);
  const toScope = () => store.go({ ...NO_LINE, scope: scope ?? "", at: "profile" });
  return [
    stack.length
      ? stacks({ stack }, "Where it stood still, innermost call last")
      : element(
          "p.aside",
          {},
          "This page has no stack of it. One is kept where a process stands still.",
        ),
    line
      ? link(`Find ${located(frame)} in the flame graph`, () => store.go(line))
      : sampled && link("Show the profile of the trial's processes of this kind", toScope),
  ];
}

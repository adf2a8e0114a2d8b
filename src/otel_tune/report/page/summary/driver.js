// The table of the driver's work.

import { byId, element } from "../kit/dom.js";
import { number, percent } from "../kit/format.js";
import { numberColumn, Table, timeColumn } from "../kit/table.js";

const ROWS_AT_FIRST = 8;

/** @param {Culprit} culprit */
const label = ({ name, estimated }) => (estimated ? `${name} (estimated)` : name);

/** @param {Run} run */
export function showDriver({ driver, seconds }) {
  /** @type {import("../kit/table.js").Column<Culprit>[]} */
  const columns = [
    timeColumn("time", (culprit) => culprit.seconds),
    { title: "in", kind: "long", value: label, cell: breakable },
    numberColumn("of the run", (culprit) => culprit.seconds / seconds, percent),
    numberColumn("calls", (culprit) => culprit.calls, number),
    timeColumn("mean", (culprit) => culprit.seconds / culprit.calls),
    timeColumn("longest", (culprit) => culprit.longest || null),
    { title: "kind", value: (culprit) => culprit.work },
  ];
  const table = new Table(columns, "-time", ROWS_AT_FIRST);
  table.show(driver.culprits);
  byId("culprits").append(table.element);
  byId("culprits").hidden = !driver.culprits.length;
}

/** @param {Culprit} culprit In a narrow window, its method goes on the line below its class. */
const breakable = (culprit) =>
  label(culprit)
    .split(/(?=\.)/)
    .map((part) => [part, element("wbr", {})]);

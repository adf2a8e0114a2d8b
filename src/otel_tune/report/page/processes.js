// The processes that work for a trial: its tree, and those through which a stall leads.

import { element } from "./dom.js";
import { number } from "./format.js";

const TREE_COLUMNS = [
  { key: "host", title: "host" },
  { key: "pid", title: "pid", kind: "number" },
  { key: "cpu", title: "CPU", kind: "number" },
  { key: "memory", title: "memory", kind: "number" },
  { key: "gpu", title: "GPU", kind: "number" },
  { key: "doing", title: "doing", kind: "doing" },
];
// Deeper rows would have no room left for their titles.
const MAX_INDENT = 8;

export function treePart({ rows, count }) {
  const missing = count - rows.length;
  const title = missing ? `${rows.length} of ${number(count)} processes` : "Processes";
  if (!rows.length) {
    const why = `Its ${number(count)} processes ended too long ago to be kept.`;
    return [element("h3", {}, "Processes"), element("p.aside", {}, why)];
  }
  const columns = TREE_COLUMNS.filter(({ key }) => rows.some((row) => row[key]));
  const heading = ({ title, kind = "text" }) => element(`th.${kind}`, { scope: "col" }, title);
  const table = element(
    "table.tree",
    {},
    element("thead", {}, element("tr", {}, [{ title: "process" }, ...columns].map(heading))),
    element(
      "tbody",
      {},
      rows.map((row) => treeRow(row, columns)),
    ),
  );
  return [
    element("h3", {}, title),
    element("div.table", {}, table),
    missing > 0 &&
      element("p.aside", {}, "Left out: those like one that is shown, or that ended long ago."),
  ];
}

function treeRow(row, columns) {
  return element(
    `tr${row.isStill ? ".still" : ""}`,
    {},
    element("td.process", { style: `--depth: ${Math.min(row.depth, MAX_INDENT)}` }, row.title),
    columns.map(({ key, kind = "text" }) => element(`td.${kind}`, {}, String(row[key]))),
  );
}

/** Who waits for whom, and where the ranks stand. Nothing for a finding about one process. */
export function holdupPart({ chain, ranks }) {
  const link = ({ title, address, where }) =>
    element("li", {}, element("b", {}, title), ` (${address}) `, element("span.where", {}, where));
  const place = ({ title, where }) =>
    element("li", {}, element("b", {}, title), " ", element("span.where", {}, where));
  const list = (selector, caption, items) =>
    items.length > 0 &&
    element("figure", {}, element("figcaption.aside", {}, caption), element(selector, {}, items));
  return (
    chain.length + ranks.length > 0 &&
    element(
      "div.stacks.holdup",
      {},
      list("ol.chain", "From the trial to where it stands still", chain.map(link)),
      list("ul.ranks", "Ranks by place, fewest first", ranks.map(place)),
    )
  );
}

// What the simulator says would help: the changes that pay best, and time and cost by cluster size.

import { onRestyle } from "../kit/appearance.js";
import { byId, element, fill, link } from "../kit/dom.js";
import { duration, number, plural } from "../kit/format.js";
import { largest } from "../kit/numbers.js";
import { withCode } from "../kit/parts.js";
import { Plot, timeUnit } from "../kit/plot.js";
import { pathOf } from "../run/path.js";
import { showCard } from "./findings.js";

const PLOT_HEIGHT = 170;

/** @param {Store} store */
export function showEstimates(store) {
  const { estimates, runId } = store.run;
  const section = byId("estimates");
  if ("whyNone" in estimates) {
    section.append(element("p.aside", {}, "There are no estimates. ", withCode(estimates.whyNone)));
    return;
  }
  const { changes, sizes, replay, caveats } = estimates;
  const rows = changes.map((change) => changeRow(store, change));
  const resource = store.run.usage.resource ?? "";
  const headings = ["change", "the run would take", `${resource} time`].map((title, i) =>
    element(i ? "th.number" : "th", { scope: "col" }, title),
  );
  const head = element("thead", {}, element("tr", {}, headings));
  const plots = sizes.length > 1 ? [new Plot(), new Plot()] : [];
  const sizeNotes = new Set(sizes.flatMap(({ notes }) => notes));
  section.append(
    fill(
      element("div", {}),
      element("p.aside", {}, "These are estimates, from replaying the recording. ", replay),
      caveats.map((caveat) => element("p.caveat", {}, caveat)),
      rows.length
        ? element("div.table", {}, element("table", {}, head, element("tbody", {}, rows)))
        : element("p", {}, "No change that the simulator can replay would save time."),
      element(
        "div.plots",
        {},
        plots.map((plot) => plot.element),
      ),
      element(
        "p.aside",
        {},
        plots.length > 0 && [
          "★ is the run as recorded. ",
          [...sizeNotes].map((note) => `${note} `),
        ],
      ),
      element(
        "p.aside",
        {},
        withCode(`\`otel-tune whatif ${runId}\` takes these options and others.`),
      ),
    ),
  );
  const draw = () => {
    plots[0]?.draw(sizeChart(sizes, resource, "seconds"));
    plots[1]?.draw(sizeChart(sizes, resource, "cost"));
  };
  draw();
  onRestyle(draw);
  store.watch(["change"], () => {
    rows.forEach((row, i) => {
      row.classList.toggle("chosen", changes[i].removes === store.state.change);
    });
  });
}

/** @param {Store} store @param {Estimate} estimate */
function changeRow(store, { title, options, removes, notes, ...figures }) {
  const finding = store.run.findings.find(({ kind }) => kind === removes);
  /** @param {Finding} chosen */
  const goBack = (chosen) => {
    store.go(pathOf(store.run, chosen)[0].changes);
    showCard(chosen);
  };
  /** @param {number} seconds @param {string} change */
  const figure = (seconds, change) =>
    element("td.number", {}, change && [duration(seconds), element("span.aside", {}, change)]);
  return element(
    "tr",
    {},
    element(
      "td.change",
      {},
      finding ? link(title, () => goBack(finding), { title: "Show the finding" }) : title,
      element("span.aside", {}, notes.join(" "), " ", element("kbd", {}, options)),
    ),
    figure(figures.seconds, figures.secondsChange),
    figure(figures.cost, figures.costChange),
  );
}

/**
 * @param {Estimate[]} sizes
 * @param {string} resource
 * @param {"seconds" | "cost"} key
 * @returns {import("../kit/plot.js").Chart}
 */
function sizeChart(sizes, resource, key) {
  const [unit, unitName] = timeUnit(largest(sizes.map((each) => each[key])));
  /** @param {Estimate[]} some */
  const points = (some) => ({
    xs: some.map(({ size }) => size),
    ys: some.map((each) => each[key] / unit),
  });
  /** @param {number} i */
  const describe = (i) => {
    const { size, seconds, secondsChange, cost, costChange, concurrency } = sizes[i];
    return [
      `${number(size)} ${resource}, with up to ${plural(concurrency, "trial")} at once`,
      `takes ${duration(seconds)} (${secondsChange})`,
      `costs ${duration(cost)} of ${resource} time (${costChange})`,
    ];
  };
  const recorded = sizes.filter(({ options }) => !options);
  return {
    lines: [
      { ...points(sizes), color: "training", dotted: [...sizes.keys()], describe },
      { ...points(recorded), color: "text", shape: "mark", endMark: "★" },
    ],
    x: { title: `the cluster's size, in ${resource}`, isWhole: true, fromZero: true },
    y: {
      title: key === "cost" ? `Cost in ${resource}-${unitName}` : `The run's length in ${unitName}`,
      fromZero: true,
    },
    height: PLOT_HEIGHT,
  };
}

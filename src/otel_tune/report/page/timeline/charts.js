// The charts above the lanes, on the same axis.

import { color } from "../kit/appearance.js";
import { byId, element, fill } from "../kit/dom.js";
import { number, percent, plural } from "../kit/format.js";
import { largest, sum } from "../kit/numbers.js";
import { legendEntry } from "../kit/parts.js";
import { GUTTER } from "./view.js";

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {[color: string, height: (moment: Moment) => number][]} layers From the bottom up.
 * @property {(moment: Moment) => string} words
 * @property {(most: number) => string} [scale]
 */

const HEIGHT = 36;
const STATUS_COLORS = Object.entries({
  RUNNING: "training",
  PAUSED: "paused",
  PENDING: "queued",
  ERROR: "stalled",
  TERMINATED: "idle",
});

export class Charts {
  /** @type {uPlot[]} */
  #drawn = [];
  #moments;
  #strips;

  /** @param {Run} run */
  constructor(run) {
    this.#moments = run.moments;
    this.#strips = chartsOf(run).map((chart) => {
      const tops = run.moments.map((moment) => sum(chart.layers.map(([, of]) => of(moment))));
      const most = Math.max(1, Math.ceil(largest(tops) - 0.01));
      return { ...chart, most, frame: element("div", {}) };
    });
    fill(
      byId("charts"),
      element(
        "ul.legend",
        {},
        STATUS_COLORS.map(([status, name]) => legendEntry(name, status.toLowerCase())),
        run.moments.some((moment) => moment.otherwiseUsed) &&
          legendEntry("held_by_others", `${run.usage.resource} otherwise in use`),
      ),
      this.#strips.map(({ title, most, scale = number, frame }) => {
        const range = element("span", {}, `0 to ${scale(most)}`);
        return element("div.strip", {}, element("p", {}, title, range), frame);
      }),
    );
  }

  /** @param {Moment} moment */
  describe(moment) {
    return this.#strips.map(({ words }) => words(moment));
  }

  /** @param {import("./view.js").View} view */
  follow(view) {
    const { start: min, end: max } = view;
    for (const drawn of this.#drawn) {
      const { x } = drawn.scales;
      if (x.min !== min || x.max !== max) drawn.setScale("x", { min, max });
    }
  }

  /** @param {import("./view.js").View} view */
  redraw(view) {
    for (const drawn of this.#drawn.splice(0)) drawn.destroy();
    const [moments, last] = [this.#moments, this.#moments.at(-1)];
    if (!last) return;
    const times = [...moments.map(({ start }) => start), last.end];
    this.#drawn = this.#strips.map(({ layers, most, frame }) => {
      // Each layer is filled down to zero, so the upper ones are drawn first.
      const stacked = layers.map((_, i) => layers.slice(0, i + 1)).reverse();
      const tops = stacked.map((below) =>
        [...moments, last].map((moment) => sum(below.map(([, of]) => of(moment)))),
      );
      /** @type {uPlot.Options} */
      const options = {
        width: view.width - GUTTER,
        height: HEIGHT,
        padding: [0, 0, 0, 0],
        legend: { show: false },
        cursor: { show: false },
        axes: [{ show: false }, { show: false }],
        scales: {
          x: { time: false, range: () => [view.start, view.end] },
          y: { range: [0, most] },
        },
        series: [{}, ...layers.map(([name]) => area(name)).reverse()],
      };
      return new uPlot(options, [times, ...tops], frame);
    });
  }
}

/** @param {string} name Of a colour. @returns {uPlot.Series} */
const area = (name) => ({
  fill: color(name),
  width: 0,
  paths: uPlot.paths.stepped?.({ align: 1 }),
  points: { show: false },
});

/** @param {Run} run @returns {Chart[]} */
function chartsOf({ usage, statuses }) {
  /** @param {Moment} moment @param {string} status */
  const count = (moment, status) => moment.statuses[statuses.indexOf(status)];
  return [
    {
      title: "trials by status",
      layers: STATUS_COLORS.map(([status, name]) => [name, (moment) => count(moment, status)]),
      words: (moment) =>
        STATUS_COLORS.filter(([status]) => count(moment, status))
          .map(([status]) => `${number(count(moment, status))} ${status}`)
          .join(", ") || "no trials",
    },
    ...(usage.resource ? [resourceChart(usage.resource)] : []),
    {
      title: "driver busy",
      layers: [["driver", (moment) => moment.busy]],
      words: (moment) => `driver ${percent(moment.busy)} busy`,
      scale: percent,
    },
    {
      title: "driver backlog",
      layers: [["waiting_for_driver", (moment) => moment.backlog]],
      words: (moment) => `${plural(moment.backlog, "trial")} waiting for the driver`,
      scale: (most) => `${number(most)} waiting`,
    },
  ];
}

/** @param {string} resource @returns {Chart} */
const resourceChart = (resource) => ({
  title: `${resource} reserved`,
  layers: [
    ["training", (moment) => moment.reserved],
    ["held_by_others", (moment) => moment.otherwiseUsed],
    ["idle", (moment) => Math.max(0, moment.total - moment.reserved - moment.otherwiseUsed)],
  ],
  words: ({ reserved, otherwiseUsed, total }) =>
    `${number(reserved)} of ${number(total)} ${resource} reserved` +
    (otherwiseUsed ? `, and ${number(otherwiseUsed)} otherwise in use` : ""),
});

// A chart of lines that each have their own points. uPlot draws it, and this finds what the
// pointer is near.

import { CANVAS_FONT, color } from "./appearance.js";
import { element, fill } from "./dom.js";
import { measure } from "./format.js";
import { largest, smallest } from "./numbers.js";
import { hideTip, showTip } from "./tip.js";

const HEIGHT = 220;
const NEAR_PIXELS = 24;
const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((n) => [n, 2 * n, 5 * n]);

/**
 * @typedef {object} Line
 * @property {number[]} xs Rising.
 * @property {number[]} ys
 * @property {string} color
 * @property {"line" | "stairs" | "bars" | "dots" | "mark"} [shape] A mark has only its `endMark`.
 * @property {number} [width]
 * @property {number} [opacity]
 * @property {number[]} [dotted] The indexes of the points to draw.
 * @property {string} [endMark] A symbol for its last point.
 * @property {(index: number) => Child[]} [describe]
 * @property {(index: number) => void} [pick]
 *
 * @typedef {object} Axis
 * @property {string} title
 * @property {[number, number]} [range]
 * @property {boolean} [isWhole]
 * @property {boolean} [isLog]
 * @property {boolean} [fromZero]
 *
 * @typedef {{lines: Line[], x: Axis, y: Axis, height?: number}} Chart
 */

export class Plot {
  /** @type {uPlot | undefined} */
  #drawn;
  /** @type {Line[]} */
  #lines = [];
  #caption = element("figcaption", {});
  #frame = element("div", { role: "img" });
  element = element("figure.plot", {}, this.#caption, this.#frame);

  /** @param {Chart} chart It takes the width that the page gives it, so it must be on the page. */
  draw({ lines, x, y, height = HEIGHT }) {
    this.clear();
    fill(this.#caption, y.title);
    this.#frame.ariaLabel = `${y.title}, against ${x.title}`;
    this.#lines = lines
      .filter(({ ys }) => ys.length)
      .map((line) => ({ ...line, ys: line.ys.map((value) => placed(y, value)) }));
    if (!this.#lines.length) {
      fill(this.#frame, element("p.aside", {}, "There is nothing to draw."));
      return;
    }
    /** @type {uPlot.Options} */
    const options = {
      mode: 2,
      width: this.#frame.clientWidth,
      height,
      padding: [10, 14, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: scaleOf(
          x,
          this.#lines.flatMap((line) => line.xs),
        ),
        y: scaleOf(
          y,
          this.#lines.flatMap((line) => line.ys),
        ),
      },
      axes: [
        { ...axisOf(x), size: 24, label: x.title, labelSize: 18, labelFont: CANVAS_FONT },
        { ...axisOf(y), size: 62, space: 28 },
      ],
      series: [{}, ...this.#lines.map(seriesOf)],
      hooks: { draw: [(drawn) => this.#markEnds(drawn)] },
    };
    // uPlot's types describe only the mode in which all series share their x values.
    const data = /** @type {any} */ ([null, ...this.#lines.map(({ xs, ys }) => [xs, ys])]);
    this.#drawn = new uPlot(options, data, this.#frame);
    this.#listen(this.#drawn);
  }

  clear() {
    this.#drawn?.destroy();
    this.#drawn = undefined;
    fill(this.#frame);
  }

  /** @param {uPlot} drawn */
  #markEnds(drawn) {
    const { ctx, bbox } = drawn;
    ctx.save();
    ctx.font = `${14 * uPlot.pxRatio}px sans-serif`;
    ctx.textAlign = "center";
    ctx.textBaseline = "middle";
    for (const { xs, ys, endMark, color: name } of this.#lines) {
      if (!endMark) continue;
      const last = ys.length - 1;
      const top = drawn.valToPos(ys[last], "y", true);
      ctx.fillStyle = color(name);
      const inSight = Math.max(bbox.top, Math.min(top, bbox.top + bbox.height));
      ctx.fillText(endMark, drawn.valToPos(xs[last], "x", true), inSight);
    }
    ctx.restore();
  }

  /** @param {uPlot} drawn */
  #listen(drawn) {
    const { over } = drawn;
    over.onpointermove = (event) => {
      const near = this.#nearest(drawn, event);
      showTip(near?.line.describe?.(near.index) ?? [], event);
      over.style.cursor = near?.line.pick ? "pointer" : "";
    };
    over.onpointerleave = hideTip;
    over.onclick = (event) => {
      const near = this.#nearest(drawn, event);
      hideTip();
      near?.line.pick?.(near.index);
    };
  }

  /** @param {uPlot} drawn @param {MouseEvent} event */
  #nearest(drawn, { offsetX, offsetY }) {
    let found;
    let least = NEAR_PIXELS;
    for (const line of this.#lines.filter((each) => each.describe)) {
      for (const [index, y] of line.ys.entries()) {
        const across = drawn.valToPos(line.xs[index], "x") - offsetX;
        const down = line.shape === "bars" ? 0 : drawn.valToPos(y, "y") - offsetY;
        const distance = Math.hypot(across, down);
        if (distance <= least) [found, least] = [{ line, index }, distance];
      }
    }
    return found;
  }
}

/**
 * The unit in which times up to `seconds` read best on an axis.
 * @param {number} seconds
 * @returns {[seconds: number, name: string]}
 */
export function timeUnit(seconds) {
  if (seconds < 300) return [1, "seconds"];
  return seconds < 5 * 3600 ? [60, "minutes"] : [3600, "hours"];
}

/**
 * A log scale is drawn as a linear one of exponents. uPlot's own loses its labels past 1e17, which
 * a loss on its way to infinity passes.
 * @param {Axis} axis
 * @param {number} value
 */
const placed = ({ isLog }, value) =>
  isLog ? Math.log10(Math.max(value, Number.MIN_VALUE)) : value;

/** @param {Axis} axis @param {number[]} values As they are placed. @returns {uPlot.Scale} */
function scaleOf(axis, values) {
  const { range, fromZero } = axis;
  const [low, high] = range?.map((end) => placed(axis, end)) ?? [
    fromZero ? 0 : smallest(values),
    largest(values),
  ];
  const margin = (high - low || Math.abs(high) || 1) / 25;
  return { time: false, auto: true, range: () => [low - (fromZero ? 0 : margin), high + margin] };
}

/** @param {Axis} axis @returns {uPlot.Axis} */
const axisOf = ({ isWhole, isLog }) => ({
  stroke: color("muted"),
  font: CANVAS_FONT,
  grid: { stroke: color("rule"), width: 1 },
  ticks: { show: false },
  values: (_, ticks) => ticks.map((tick) => tickText(isLog ? 10 ** tick : tick)),
  ...((isWhole || isLog) && { incrs: WHOLE_STEPS }),
});

/** @param {number} tick */
function tickText(tick) {
  const text = measure(tick);
  return text.length > 7 ? Number(text).toExponential() : text;
}

/** @param {Line} line @returns {uPlot.Series} */
function seriesOf({ xs, color: name, shape = "line", width = 1.5, opacity = 1, dotted }) {
  const stroke = color(name);
  const paths = {
    line: () => uPlot.paths.linear?.(),
    stairs: () => uPlot.paths.stepped?.({ align: 1 }),
    bars: () => uPlot.paths.bars?.({ size: [0.85, 28] }),
    dots: () => () => null,
    mark: () => () => null,
  }[shape]();
  // A line of one point would not show.
  const dots = shape === "dots" || (shape === "line" && xs.length === 1) ? [...xs.keys()] : dotted;
  return {
    facets: [{ scale: "x" }, { scale: "y" }],
    paths,
    stroke,
    alpha: opacity,
    ...(shape === "bars" ? { fill: stroke, width: 0 } : { width }),
    points: {
      show: false,
      filter: () => dots ?? null,
      size: 3 + 2 * width,
      width: 0,
      fill: stroke,
    },
  };
}

// Painting the time axis, the driver's lane and the trials' lanes.

import { duration, label } from "../kit/format.js";
import { firstAfter, overlap } from "../kit/numbers.js";
import { holdsResources } from "../run/load.js";
import { Bands } from "./bands.js";
import { GUTTER } from "./view.js";

/** @import { Row, Stay } from "./rows.js" */
/** @import { Box, Surface } from "./surface.js" */

export const AXIS_HEIGHT = 20;
export const TOP_HEIGHT = 46;
const TEXT_HEIGHT = 13;
const MARK_WIDTH = 12;
// Blocks narrower than this are pooled, and drawn as bands by their share.
const MIN_PIXELS = 3;
// A narrower stay on an actor is pooled whole, without a look at each of its blocks.
const MIN_STAY_PIXELS = 6;
/** @type {Record<string, string>} */
const INK = { training: "#fff", setup: "#fff", stopping: "page" };

/** @param {Surface} surface @param {Stretch} [marked] It goes behind what has been painted. */
export function paintBackground(surface, marked) {
  surface.context.globalCompositeOperation = "destination-over";
  const { view, height } = surface;
  if (marked) {
    const [left, right] = [view.x(marked.start), view.x(marked.end)];
    surface.box("accent", { left, right, top: 0, height }, 0.1);
  }
  for (const { x } of view.ticks())
    surface.box("rule", { left: x, right: x + 1, top: 0, height }, 0.7);
}

/** @param {Surface} surface @param {Run} run */
export function paintTop(surface, run) {
  const { view } = surface;
  const [top, height] = [AXIS_HEIGHT + 2, TOP_HEIGHT - AXIS_HEIGHT - 6];
  for (const { x, text } of view.ticks()) {
    if (surface.fits(text, view.width - x - 4)) surface.text(text, "muted", x + 4, 11);
  }
  surface.text("driver", "text", 0, top + height / 2);
  // Quick calls are recorded only as sums, so they show as a shade.
  for (const { start, end, busy } of run.moments) {
    surface.box("driver", { left: view.x(start), right: view.x(end), top, height }, busy / 2);
  }
  for (const [start, end, name] of run.driver.calls) {
    const [left, right] = [view.x(start), view.x(end)];
    if (right === left) continue;
    const box = { left, right: right - Number(right - left > 4), top, height };
    surface.box("driver", box);
    caption(surface, [name, name.split(".")[0]], "#fff", box);
  }
}

/**
 * @param {Surface} surface
 * @param {Run} run
 * @param {{rows: Row[], rowHeight: number, scrolled: number, current?: Trial}} lanes
 */
export function paintRows(surface, run, { rows, rowHeight, scrolled, current }) {
  const first = Math.floor(scrolled / rowHeight);
  const across = { left: 0, right: surface.view.width };
  const gap = rowHeight >= TEXT_HEIGHT ? 2 : 0.5;
  const bands = new Bands(surface, run.phases);
  const inSight = rows.slice(first, first + Math.ceil(surface.height / rowHeight) + 1);
  const laidOut = inSight.map((row, i) => {
    const top = (first + i) * rowHeight - scrolled;
    const painter = new RowPainter(surface, run, top + gap, rowHeight - 2 * gap);
    painter.layOut(row, bands);
    return { row, top, painter };
  });
  bands.paint();
  let labelledUntil = -Infinity;
  laidOut.forEach(({ row, top, painter }, i) => {
    if (row.beginsGroup && first + i) surface.box("muted", { ...across, top: top - 1, height: 1 });
    const isCurrent = row.stays.some((stay) => stay.trial === current);
    if (isCurrent) surface.box("accent", { ...across, top, height: rowHeight }, 0.2);
    if (row.label && top >= labelledUntil) {
      surface.text(row.label, "text", 0, top + Math.max(rowHeight, TEXT_HEIGHT) / 2, GUTTER - 8);
      labelledUntil = top + TEXT_HEIGHT;
    }
    painter.paint();
    if (isCurrent && row.stays.length > 1) outline(surface, row, current, top, rowHeight);
  });
}

/**
 * Tells a trial from the others in its lane.
 * @param {Surface} surface
 * @param {Row} row
 * @param {Trial | undefined} trial
 * @param {number} top
 * @param {number} height
 */
function outline(surface, row, trial, top, height) {
  const { view } = surface;
  for (const stay of row.stays.filter((each) => each.trial === trial && overlap(each, view))) {
    const box = { left: view.x(stay.start), right: view.x(stay.end), height: 2 };
    for (const edge of [top - 1, top + height - 1]) surface.box("text", { ...box, top: edge });
  }
}

/**
 * @param {Surface} surface
 * @param {string[]} texts The first that fits is written, if any does.
 * @param {string} color
 * @param {Box} box
 */
function caption(surface, texts, color, { left, right, top, height }) {
  if (height < TEXT_HEIGHT || right - left < 40) return;
  const text = texts.find((each) => surface.fits(each, right - left - 10));
  if (text) surface.text(text, color, left + 5, top + height / 2 + 1);
}

/** @param {Block[]} blocks @param {number} from @param {number} to */
function within(blocks, from, to) {
  return blocks.slice(firstAfter(blocks, from), firstAfter(blocks, to) + 1);
}

class RowPainter {
  /** @type {Stay[]} */
  #stays = [];
  /** @type {(Stretch & {trial: Trial, phase: string, steps: number})[]} */
  #solids = [];

  /** @param {Surface} surface @param {Run} run @param {number} top @param {number} height */
  constructor(surface, run, top, height) {
    this.surface = surface;
    this.view = surface.view;
    this.phases = run.phases;
    this.top = top;
    this.height = height;
  }

  /**
   * Pools its narrow blocks into bands, and keeps the others for `paint`.
   * @param {Row} row
   * @param {Bands} bands
   */
  layOut(row, bands) {
    const { view, phases } = this;
    const pixel = view.secondsPerPixel;
    const pool = { start: NaN, end: NaN, mix: phases.map(() => 0) };
    /** @param {number} leastWidth */
    const drain = (leastWidth) => {
      if (Number.isNaN(pool.start)) return;
      const box = this.#box(pool.start, pool.end);
      box.right = Math.max(box.left + leastWidth, box.right);
      bands.add(box, pool.mix);
      pool.start = NaN;
      pool.mix.fill(0);
    };
    /** @param {number} start @param {number} end @param {number[]} mix */
    const add = (start, end, mix) => {
      if (start - pool.end > pixel) drain(1);
      if (Number.isNaN(pool.start)) pool.start = start;
      pool.end = end;
      for (let i = 0; i < mix.length; i++) pool.mix[i] += mix[i];
      if (end - pool.start >= MIN_PIXELS * pixel) drain(0);
    };
    this.#stays = row.stays.filter((stay) => stay.end > view.start && stay.start < view.end);
    for (const stay of this.#stays) {
      const { trial } = stay;
      const [from, to] = [Math.max(stay.start, view.start), Math.min(stay.end, view.end)];
      if (stay.end - stay.start < MIN_STAY_PIXELS * pixel) {
        stay.mix ??= this.#mixOf(trial.blocks, stay);
        add(from, to, stay.mix);
        continue;
      }
      for (const block of within(trial.blocks, from, to)) {
        const { phase, steps } = block;
        const shown = { start: Math.max(block.start, from), end: Math.min(block.end, to) };
        if (shown.end <= shown.start) continue;
        if (phase && shown.end - shown.start >= MIN_PIXELS * pixel) {
          drain(Number(shown.start - pool.end > pixel));
          this.#solids.push({ trial, phase, steps, ...shown });
        } else add(shown.start, shown.end, this.#mixOf([block], shown));
      }
    }
    drain(1);
  }

  /** @param {Block[]} blocks @param {Stretch} stretch Their seconds within it, by phase. */
  #mixOf(blocks, stretch) {
    const total = this.phases.map(() => 0);
    for (const block of within(blocks, stretch.start, stretch.end)) {
      const { phase, mix, start, end } = block;
      const seconds = overlap(block, stretch);
      if (phase) total[this.phases.indexOf(phase)] += seconds;
      if (mix && seconds)
        mix.forEach((part, i) => {
          total[i] += (part * seconds) / (end - start);
        });
    }
    return total;
  }

  paint() {
    for (const solid of this.#solids) {
      const isCovered = solid.trial.stalls.some((stall) => overlap(stall, solid));
      this.#solid(solid.phase, solid.steps, this.#box(solid.start, solid.end), isCovered);
    }
    for (const stay of this.#stays) this.#marks(stay);
  }

  /** @param {number} start @param {number} end @returns {Box} */
  #box(start, end) {
    return {
      left: this.view.x(start),
      right: this.view.x(end),
      top: this.top,
      height: this.height,
    };
  }

  /** @param {string} phase @param {number} steps @param {Box} box @param {boolean} isCovered */
  #solid(phase, steps, box, isCovered) {
    const { surface, top, height } = this;
    if (!holdsResources(phase)) {
      surface.box(phase, { ...box, top: top + height * 0.4, height: Math.max(1, height * 0.2) });
      return;
    }
    // A hairline shows where each step ends.
    surface.box(phase, {
      ...box,
      right: box.right - Number(steps > 0 && box.right - box.left > 6),
    });
    const name = phase === "training" ? `step${steps > 1 ? "s" : ""}` : label(phase);
    if (!isCovered) caption(surface, [name], INK[phase] ?? "#111", box);
  }

  /** @param {Stay} stay */
  #marks(stay) {
    const { surface } = this;
    for (const stall of stay.trial.stalls) {
      const box = this.#box(Math.max(stall.start, stay.start), Math.min(stall.end, stay.end));
      if (box.right <= box.left) continue;
      surface.box("stalled", box);
      surface.stripes(box);
      const brief = `stalled for ${duration(stall.end - stall.start)}`;
      const here = stall.stack.findLast((frame) => frame.is_users);
      const texts = here ? [`${brief} in ${here.function}`, brief] : [brief];
      caption(surface, [...texts, "stalled"], "#fff", box);
    }
    for (const { at } of stay.trial.crashes) this.#mark(stay, at, "✖", "critical");
    const divergedAt = stay.trial.diverged?.at;
    if (divergedAt) this.#mark(stay, divergedAt, "◆", "diverged");
  }

  /** @param {Stay} stay @param {number} at @param {string} symbol @param {string} color */
  #mark({ start, end }, at, symbol, color) {
    const { surface, view, top, height } = this;
    // An attempt's end is rounded, and its crash may be that very moment.
    if (at < Math.max(start, view.start) || at > Math.min(end + 0.001, view.end)) return;
    const left = Math.min(view.x(at), view.width - MARK_WIDTH);
    surface.box("page", { left, right: left + MARK_WIDTH, top, height });
    surface.text(symbol, color, left + 1, top + height / 2 + 1);
  }
}

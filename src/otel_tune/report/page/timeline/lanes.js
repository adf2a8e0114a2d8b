// Painting the time axis, the driver's lane and the trials' lanes.

import { duration, label } from "../kit/format.js";
import { firstAfter, overlap, sum } from "../kit/numbers.js";
import { holdsResources } from "../run/load.js";
import { GUTTER } from "./view.js";

/** @import { Row, Stay } from "./rows.js" */
/** @import { Box, Surface } from "./surface.js" */

export const AXIS_HEIGHT = 20;
export const TOP_HEIGHT = 46;
const TEXT_HEIGHT = 13;
const MARK_WIDTH = 12;
// Blocks narrower than this are pooled, and drawn as bands by their share.
const MIN_PIXELS = 3;
/** @type {Record<string, string>} */
const INK = { training: "#fff", setup: "#fff", stopping: "page" };

/** @param {Surface} surface @param {Stretch} [marked] */
export function paintBackground(surface, marked) {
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
  let labelledUntil = -Infinity;
  rows.slice(first, first + Math.ceil(surface.height / rowHeight) + 1).forEach((row, i) => {
    const top = (first + i) * rowHeight - scrolled;
    if (row.beginsGroup && first + i) surface.box("muted", { ...across, top: top - 1, height: 1 });
    const isCurrent = row.stays.some((stay) => stay.trial === current);
    if (isCurrent) surface.box("accent", { ...across, top, height: rowHeight }, 0.2);
    if (row.label && top >= labelledUntil) {
      surface.text(row.label, "text", 0, top + Math.max(rowHeight, TEXT_HEIGHT) / 2, GUTTER - 8);
      labelledUntil = top + TEXT_HEIGHT;
    }
    new RowPainter(surface, run, top + gap, rowHeight - 2 * gap).paint(row);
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

class RowPainter {
  /** @type {(Stretch & {mix: number[]}) | null} */
  #pool = null;

  /** @param {Surface} surface @param {Run} run @param {number} top @param {number} height */
  constructor(surface, run, top, height) {
    this.surface = surface;
    this.view = surface.view;
    this.phases = run.phases;
    this.top = top;
    this.height = height;
  }

  /** @param {Row} row */
  paint(row) {
    const { view } = this;
    const stays = row.stays.filter((stay) => stay.end > view.start && stay.start < view.end);
    for (const { trial, start, end } of stays) {
      const [from, to] = [Math.max(start, view.start), Math.min(end, view.end)];
      for (let i = firstAfter(trial.blocks, from); trial.blocks[i]?.start < to; i++) {
        const block = trial.blocks[i];
        this.#add(trial, block, Math.max(block.start, from), Math.min(block.end, to));
      }
    }
    this.#drain(1);
    for (const stay of stays) this.#marks(stay);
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

  /** @param {Trial} trial @param {Block} block @param {number} start @param {number} end */
  #add(trial, block, start, end) {
    if (end <= start) return;
    const least = MIN_PIXELS * this.view.secondsPerPixel;
    if (this.#pool && start - this.#pool.end > least / MIN_PIXELS) this.#drain(1);
    if (block.phase && end - start >= least) {
      this.#drain(0);
      const isCovered = trial.stalls.some((stall) => overlap(stall, { start, end }));
      this.#solid(block.phase, block.steps, this.#box(start, end), isCovered);
      return;
    }
    this.#pool ??= { start, end, mix: this.phases.map(() => 0) };
    const pool = this.#pool;
    pool.end = end;
    if (block.phase) pool.mix[this.phases.indexOf(block.phase)] += end - start;
    const part = (end - start) / (block.end - block.start);
    block.mix?.forEach((seconds, i) => {
      pool.mix[i] += seconds * part;
    });
    if (end - pool.start >= least) this.#drain(0);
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

  /** @param {number} leastWidth */
  #drain(leastWidth) {
    if (!this.#pool) return;
    const { start, end, mix } = this.#pool;
    const band = this.#box(start, end);
    band.right = Math.max(band.left + leastWidth, band.right);
    const whole = sum(mix);
    mix.forEach((seconds, i) => {
      if (!seconds || band.right === band.left) return;
      band.height = (this.height * seconds) / whole;
      this.surface.box(this.phases[i], band);
      band.top += band.height;
    });
    this.#pool = null;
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

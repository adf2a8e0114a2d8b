// Painting the time axis, the driver's lane and the trials' lanes.

import { clock, duration, label, sum } from "./format.js";
import { firstAfter, holdsResources } from "./model.js";
import { GUTTER } from "./surface.js";

export const AXIS_HEIGHT = 20;
export const TOP_HEIGHT = 46;
const TEXT_HEIGHT = 13;
// Blocks narrower than this are pooled, and drawn as bands by their share.
const MIN_PIXELS = 3;
const TICK_STEPS = [
  ...[0.001, 0.01, 0.1, 1].flatMap((unit) => [unit, 2 * unit, 5 * unit]),
  ...[10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400],
];
const INK = { training: "#fff", setup: "#fff", stopping: "page" };

export function* ticks(view) {
  const least = 90 * view.secondsPerPixel;
  const step = TICK_STEPS.find((each) => each >= least) ?? 86400 * Math.ceil(least / 86400);
  for (let i = Math.ceil(view.from / step); i * step < view.to; i++) {
    yield [view.x(i * step), clock(i * step, step)];
  }
}

export function paintBackground(surface, stretch) {
  const { view, height } = surface;
  if (stretch) surface.box("accent", view.x(stretch[0]), view.x(stretch[1]), 0, height, 0.1);
  for (const [x] of ticks(view)) surface.box("rule", x, x + 1, 0, height, 0.7);
}

export function paintTop(surface, run) {
  const { view } = surface;
  const [top, height] = [AXIS_HEIGHT + 2, TOP_HEIGHT - AXIS_HEIGHT - 6];
  for (const [x, text] of ticks(view)) {
    if (surface.fits(text, view.width - x - 4)) surface.text(text, "muted", x + 4, 9);
  }
  surface.text("driver", "text", 0, top + height / 2);
  // Quick calls are recorded only as sums, so they show as a shade.
  for (const { start, end, busy } of run.moments) {
    surface.box("driver", view.x(start), view.x(end), top, height, busy / 2);
  }
  for (const [start, end, name] of run.driver.calls) {
    const [left, right] = [view.x(start), view.x(end)];
    if (right === left) continue;
    surface.box("driver", left, right - (right - left > 4), top, height);
    caption(surface, [name, name.split(".")[0]], "#fff", left, right, top, height);
  }
}

export function paintRows(surface, run, { rows, rowHeight, scrolled, current }) {
  const first = Math.floor(scrolled / rowHeight);
  let labelledUntil = -Infinity;
  rows.slice(first, first + Math.ceil(surface.height / rowHeight) + 1).forEach((row, i) => {
    const top = (first + i) * rowHeight - scrolled;
    const gap = rowHeight >= TEXT_HEIGHT ? 2 : 0.5;
    if (row.beginsGroup && first + i) surface.box("muted", 0, surface.view.width, top - 1, 1);
    if (row.stays.some((stay) => stay.trial === current)) {
      surface.box("accent", 0, surface.view.width, top, rowHeight, 0.2);
    }
    if (row.label && top >= labelledUntil) {
      const middle = top + Math.max(rowHeight, TEXT_HEIGHT) / 2;
      surface.text(row.label, "text", 0, middle, GUTTER - 8);
      labelledUntil = top + TEXT_HEIGHT;
    }
    new RowPainter(surface, run, top + gap, rowHeight - 2 * gap).paint(row);
  });
}

/** Writes the first of `texts` that fits, if any. */
function caption(surface, texts, color, left, right, top, height) {
  if (height < TEXT_HEIGHT || right - left < 40) return;
  const text = texts.find((each) => surface.fits(each, right - left - 10));
  if (text) surface.text(text, color, left + 5, top + height / 2 + 1);
}

class RowPainter {
  #pool = null;

  constructor(surface, run, top, height) {
    Object.assign(this, { surface, view: surface.view, phases: run.phases, top, height });
  }

  paint(row) {
    const { view } = this;
    const stays = row.stays.filter((stay) => stay.end > view.from && stay.start < view.to);
    for (const { trial, start, end } of stays) {
      const [from, to] = [Math.max(start, view.from), Math.min(end, view.to)];
      for (let i = firstAfter(trial.blocks, from); trial.blocks[i]?.start < to; i++) {
        const block = trial.blocks[i];
        this.#add(trial, block, Math.max(block.start, from), Math.min(block.end, to));
      }
    }
    this.#drain(1);
    for (const stay of stays) this.#marks(stay);
  }

  #add(trial, block, start, end) {
    if (end <= start) return;
    const least = MIN_PIXELS * this.view.secondsPerPixel;
    if (this.#pool && start - this.#pool.end > least / MIN_PIXELS) this.#drain(1);
    if (block.phase && end - start >= least) {
      this.#drain(0);
      const covered = trial.stalls.some((stall) => stall.start < end && stall.end > start);
      this.#solid(block, this.view.x(start), this.view.x(end), covered);
      return;
    }
    const pool = (this.#pool ??= { start, mix: this.phases.map(() => 0) });
    pool.end = end;
    const part = (end - start) / (block.end - block.start);
    if (block.mix) block.mix.forEach((seconds, i) => (pool.mix[i] += seconds * part));
    else pool.mix[this.phases.indexOf(block.phase)] += end - start;
    if (end - pool.start >= least) this.#drain(0);
  }

  #solid({ phase, steps }, left, right, covered) {
    const { surface, top, height } = this;
    if (!holdsResources(phase)) {
      surface.box(phase, left, right, top + height * 0.4, Math.max(1, height * 0.2));
      return;
    }
    // A hairline shows where each step ends.
    surface.box(phase, left, right - (steps > 0 && right - left > 6), top, height);
    const name = phase === "training" ? (steps > 1 ? "steps" : "step") : label(phase);
    if (!covered) caption(surface, [name], INK[phase] ?? "#111", left, right, top, height);
  }

  #drain(leastWidth) {
    if (!this.#pool) return;
    const { start, end, mix } = this.#pool;
    const left = this.view.x(start);
    const right = Math.max(left + leastWidth, this.view.x(end));
    const whole = sum(mix);
    let top = this.top;
    mix.forEach((seconds, i) => {
      if (!seconds || right === left) return;
      const height = (this.height * seconds) / whole;
      this.surface.box(this.phases[i], left, right, top, height);
      top += height;
    });
    this.#pool = null;
  }

  #marks({ trial, start, end }) {
    const { surface, view, top, height } = this;
    for (const stall of trial.stalls) {
      const [left, right] = [Math.max(stall.start, start), Math.min(stall.end, end)].map((time) =>
        view.x(time),
      );
      if (right <= left) continue;
      surface.box("stalled", left, right, top, height);
      surface.stripes(left, right, top, height);
      const brief = `stalled for ${duration(stall.end - stall.start)}`;
      const here = stall.stack.findLast((frame) => frame.is_users);
      const texts = here ? [`${brief} in ${here.function}`, brief] : [brief];
      caption(surface, [...texts, "stalled"], "#fff", left, right, top, height);
    }
    for (const { at } of trial.crashes) {
      // An attempt's end is rounded, and its crash may be that very moment.
      if (at < Math.max(start, view.from) || at > Math.min(end + 0.001, view.to)) continue;
      const x = Math.min(view.x(at), view.width - 12);
      surface.box("page", x, x + 12, top, height);
      surface.text("✖", "critical", x + 1, top + height / 2 + 1);
    }
  }
}

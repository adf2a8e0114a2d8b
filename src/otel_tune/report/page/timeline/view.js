// The stretch of time in sight, and where it lies across the page.

import { clock } from "../kit/format.js";

/** The room for labels, left of the time axis. The style sheet has it too, as `--gutter`. */
export const GUTTER = 130;

const MIN_SECONDS = 0.02;
const MIN_TICK_PIXELS = 90;
const DAY = 86400;
const TICK_STEPS = [
  ...[0.001, 0.01, 0.1, 1].flatMap((unit) => [unit, 2 * unit, 5 * unit]),
  ...[10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200],
];

export class View {
  width = GUTTER + 1;
  /** `devicePixelRatio`, which is too slow to read for each block. */
  density = 1;
  start = 0;

  /** @param {number} seconds The run's length. */
  constructor(seconds) {
    this.seconds = seconds;
    this.end = seconds;
  }

  get length() {
    return this.end - this.start;
  }

  get secondsPerPixel() {
    return this.length / (this.width - GUTTER);
  }

  /** @param {number} start @param {number} end */
  show(start, end) {
    const length = this.#allowed(end - start);
    this.start = Math.max(0, Math.min(start, this.seconds - length));
    this.end = this.start + length;
  }

  /** @param {number} seconds */
  pan(seconds) {
    this.show(this.start + seconds, this.end + seconds);
  }

  /** @param {number} factor */
  zoom(factor, around = this.start + this.length / 2) {
    const length = this.#allowed(this.length * factor);
    const start = around - ((around - this.start) * length) / this.length;
    this.show(start, start + length);
  }

  /**
   * Whole device pixels, so that neighbours meet without a seam. Clamped to what is in sight.
   * @param {number} time
   */
  x(time) {
    const exact = GUTTER + (time - this.start) / this.secondsPerPixel;
    const clamped = Math.max(GUTTER, Math.min(this.width, exact));
    return Math.round(clamped * this.density) / this.density;
  }

  /** @param {number} x */
  time(x) {
    return this.start + (Math.max(GUTTER, x) - GUTTER) * this.secondsPerPixel;
  }

  *ticks() {
    const least = MIN_TICK_PIXELS * this.secondsPerPixel;
    const step = TICK_STEPS.find((each) => each >= least) ?? DAY * Math.ceil(least / DAY);
    for (let i = Math.ceil(this.start / step); i * step < this.end; i++) {
      yield { x: this.x(i * step), text: clock(i * step, step) };
    }
  }

  /** @param {number} length */
  #allowed(length) {
    return Math.min(this.seconds, Math.max(MIN_SECONDS, length));
  }
}

// Drawing on a canvas whose horizontal axis is the run's time.

import { CANVAS_FONT, color, isPrinting } from "../kit/appearance.js";
import { visible } from "../kit/format.js";

/** @typedef {{left: number, right: number, top: number, height: number}} Box */

// A screen's pixels look coarse on paper.
const PRINT_DENSITY = 2;
const MAX_TEXT_LENGTH = 200;

export class Surface {
  /**
   * Clears the canvas.
   * @param {HTMLCanvasElement} canvas
   * @param {import("./view.js").View} view
   * @param {number} height
   */
  constructor(canvas, view, height) {
    const density = isPrinting() ? PRINT_DENSITY : devicePixelRatio;
    canvas.width = view.width * density;
    canvas.height = height * density;
    canvas.style.width = `${view.width}px`;
    canvas.style.height = `${height}px`;
    this.view = view;
    this.density = density;
    this.height = height;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.context.scale(density, density);
    this.context.font = CANVAS_FONT;
    this.context.textBaseline = "middle";
  }

  /** @param {string} name Of a colour. @param {Box} box */
  box(name, { left, right, top, height }, opacity = 1) {
    this.context.globalAlpha = opacity;
    this.context.fillStyle = color(name);
    this.context.fillRect(left, top, right - left, height);
    this.context.globalAlpha = 1;
  }

  /** @param {Box} box */
  stripes({ left, right, top, height }) {
    const { context } = this;
    context.save();
    context.beginPath();
    context.rect(left, top, right - left, height);
    context.clip();
    context.beginPath();
    for (let x = left - height; x < right; x += 12) {
      context.moveTo(x, top + height);
      context.lineTo(x + height, top);
    }
    context.strokeStyle = "#0005";
    context.lineWidth = 3;
    context.stroke();
    context.restore();
  }

  /** @param {string} text @param {number} room */
  fits(text, room) {
    return this.context.measureText(visible(text)).width <= room;
  }

  /**
   * What does not fit loses its beginning: trial ids and host names differ at their ends.
   * @param {string} text
   * @param {string} name Of a colour.
   * @param {number} x
   * @param {number} y
   */
  text(text, name, x, y, room = Infinity) {
    let shown = text.slice(-MAX_TEXT_LENGTH);
    while (shown.length > 2 && !this.fits(shown, room)) shown = `…${shown.slice(2)}`;
    this.context.fillStyle = color(name);
    this.context.fillText(visible(shown), x, y);
  }
}

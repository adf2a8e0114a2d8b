// The bands that stand for pooled blocks. A large run has tens of thousands in sight, and setting
// their pixels is many times quicker than filling as many rectangles.

import { color } from "../kit/appearance.js";
import { sum } from "../kit/numbers.js";

export class Bands {
  #surface;
  #image;
  #pixels;
  #colors;

  /** @param {import("./surface.js").Surface} surface @param {string[]} names Of their colours. */
  constructor(surface, names) {
    const { width, height } = surface.context.canvas;
    this.#surface = surface;
    this.#image = new ImageData(width || 1, height || 1);
    this.#pixels = new Uint32Array(this.#image.data.buffer);
    const bytes = names.flatMap((name) => [...(color(name).match(/\d+/g) ?? []).map(Number), 255]);
    this.#colors = new Uint32Array(Uint8Array.from(bytes).buffer);
  }

  /** @param {import("./surface.js").Box} box @param {number[]} amounts One for each colour. */
  add({ left, right, top, height }, amounts) {
    const [{ density }, { width, height: rows }] = [this.#surface, this.#image];
    const [from, to] = [Math.round(left * density), Math.min(width, Math.round(right * density))];
    const scale = height / sum(amounts);
    let bottom = top;
    let row = Math.max(0, Math.round(top * density));
    for (let i = 0; i < amounts.length; i++) {
      bottom += amounts[i] * scale;
      for (const end = Math.min(rows, Math.round(bottom * density)); row < end; row++) {
        for (let x = from; x < to; x++) this.#pixels[row * width + x] = this.#colors[i];
      }
    }
  }

  /** It replaces all that is on the surface, so it comes first. */
  paint() {
    this.#surface.context.putImageData(this.#image, 0, 0);
  }
}

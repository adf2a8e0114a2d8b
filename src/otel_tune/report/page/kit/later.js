// Work on parts of the page that are out of sight, put off so that typing is answered at once.

import { byId } from "./dom.js";

// Longer than the gap between two keys.
const PAUSE_MS = 300;

/** @type {Map<() => void, string>} With the id of the part that each draws. */
const waiting = new Map();
let timer = 0;

/** @param {string} id */
export function isInSight(id) {
  const { top, bottom } = byId(id).getBoundingClientRect();
  return top < innerHeight && bottom > 0;
}

/** @param {string} id @param {() => void} draw Called once, however often it is put off. */
export function putOff(id, draw) {
  waiting.set(draw, id);
  byId(id).ariaBusy = "true";
  clearTimeout(timer);
  timer = setTimeout(catchUp, PAUSE_MS);
}

export function catchUp() {
  for (const [draw, id] of waiting) {
    waiting.delete(draw);
    draw();
    byId(id).ariaBusy = null;
  }
}

addEventListener("scroll", () => [...waiting.values()].some(isInSight) && catchUp());

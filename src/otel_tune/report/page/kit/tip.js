// The one tooltip, which follows the pointer.

import { byId, element, fill } from "./dom.js";

const OFFSET = 14;

export function hideTip() {
  byId("tip").hidden = true;
}

/** @param {Child[]} lines With none, it is hidden. @param {MouseEvent} event */
export function showTip(lines, event) {
  const paragraphs = lines.filter(Boolean).map((line) => element("p", {}, line));
  const tip = fill(byId("tip"), paragraphs);
  tip.hidden = !paragraphs.length;
  // It is measured at the left, where the window's edge does not make it wrap.
  tip.style.left = "0";
  tip.style.left = beside(event.clientX, tip.offsetWidth, document.body.clientWidth);
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
}

/** @param {number} at @param {number} size @param {number} room */
const beside = (at, size, room) =>
  `${Math.max(0, at + OFFSET + size < room ? at + OFFSET : at - OFFSET - size)}px`;

// A stack, with the user's own line marked.

import { element } from "./dom.js";
import { located } from "./format.js";

/**
 * A process's stack with its children's beside it.
 * @param {{stack: Frame[], children?: ChildStack[]}} process
 * @param {string} caption
 * @param {number} [most] Frames of each.
 */
export function stacks({ stack, children = [] }, caption, most = Infinity) {
  return element(
    "div.stacks",
    {},
    stack.length > 0 && stackFigure(caption, stack, most),
    children.map((child) =>
      stackFigure(`Child process ${child.pid} (${child.name})`, child.stack, most),
    ),
  );
}

/** @param {Frame[]} stack The user's innermost frame, or else anyone's. */
export const lineOf = (stack) => stack.findLast((frame) => frame.is_users) ?? stack.at(-1);

/** @param {string} caption @param {Frame[]} frames @param {number} most */
function stackFigure(caption, frames, most) {
  const here = frames.findLastIndex((frame) => frame.is_users);
  // The user's own line stays, however deep the libraries go below it.
  const from = Math.max(0, Math.min(frames.length - most, here < 0 ? Infinity : here));
  const rows = frames.map((frame, i) => frameRow(frame, i === here)).slice(from, from + most);
  const cut = rows.length < frames.length && ` (${rows.length} of ${frames.length} frames)`;
  return element(
    "figure.stack",
    {},
    element("figcaption.aside", {}, caption, cut),
    element("ol", {}, rows.length ? rows : element("li", {}, "no stack was taken")),
  );
}

/** @param {Frame} frame @param {boolean} isHere */
function frameRow(frame, isHere) {
  return element(
    `li${frame.is_users ? ".users" : ""}${isHere ? ".here" : ""}`,
    { title: frame.file },
    located(frame),
    frame.is_users && frame.source && element("span", {}, frame.source),
  );
}

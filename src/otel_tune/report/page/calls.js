// Stacks merged into a tree of calls, with a node for each function under each of its callers.

import { addTo } from "./samples.js";

const callNode = (parent, frame) => ({
  parent,
  frame,
  depth: parent ? parent.depth + 1 : 0,
  children: new Map(),
  places: [],
  seconds: 0,
  self: 0,
  /** Seconds by frame, since the frames of one function differ in their lines. */
  lines: new Map(),
  /** The frames below it that have no node. */
  folded: new Set(),
});

/** With `folds`, calls within a library are left out, except the one that is running. */
export function callTree(places, folds) {
  const root = callNode(null, null);
  for (const place of places) {
    const { stack, seconds } = place;
    // Time in C counts as its caller's own too, as it does in the JSON report.
    const innermost = stack.length - (isNative(stack.at(-1)) ? 2 : 1);
    let node = root;
    root.places.push(place);
    root.seconds += seconds;
    stack.forEach((frame, i) => {
      if (folds && i < innermost && inOneLibrary(node.frame, frame)) {
        node.folded.add(frame);
        return;
      }
      if (!node.children.has(frame.key)) node.children.set(frame.key, callNode(node, frame));
      node = node.children.get(frame.key);
      node.places.push(place);
      node.seconds += seconds;
      if (i >= innermost) node.self += seconds;
      addTo(node.lines, frame, seconds);
    });
  }
  return root;
}

const inOneLibrary = (caller, callee) =>
  [caller, callee].every((frame) => frame?.file && !frame.isUsers) &&
  caller.package === callee.package;

export const isNative = (frame) => Boolean(frame && !frame.file && frame.function.includes("."));

export const calleesOf = (node) =>
  [...node.children.values()].sort((a, b) => b.seconds - a.seconds);

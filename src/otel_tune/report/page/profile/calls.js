// Stacks merged into a tree of calls, with a node for each function under each of its callers.

import { addTo } from "../kit/numbers.js";

export class Call {
  /** @type {Map<string, Call>} */
  children = new Map();
  /** @type {Place[]} */
  places = [];
  depth = 0;
  seconds = 0;
  self = 0;
  /** @type {Map<ProfileFrame, number>} Seconds by frame, since a function has one for each line. */
  lines = new Map();
  /** @type {Set<ProfileFrame>} The frames below it that have no node. */
  folded = new Set();

  /** @param {Call} [parent] @param {ProfileFrame} [frame] The root has neither. */
  constructor(parent, frame) {
    this.parent = parent;
    this.frame = frame;
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** The longest first. */
  get callees() {
    return [...this.children.values()].sort((a, b) => b.seconds - a.seconds);
  }

  /** @returns {Call[]} From the root down to its parent. */
  get callers() {
    return this.parent ? [...this.parent.callers, this.parent] : [];
  }

  /** @returns {string} Each call's place among its caller's callees, from the root down. */
  get path() {
    const calls = [...this.callers, this].slice(1);
    return calls.map((call) => call.parent?.callees.indexOf(call)).join(".");
  }

  /** @param {string} path As far as it can be followed. */
  follow(path) {
    /** @type {Call} */
    let call = this;
    for (const place of path ? path.split(".") : []) call = call.callees[Number(place)] ?? call;
    return call;
  }

  /** @param {Place} place */
  add(place) {
    this.places.push(place);
    this.seconds += place.seconds;
  }
}

/**
 * @param {Place[]} places
 * @param {boolean} folds Calls within a library are left out, except the one that is running.
 */
export function callTree(places, folds) {
  const root = new Call();
  for (const place of places) {
    const { stack, seconds } = place;
    // Time in C counts as its caller's own too, as it does in the JSON report.
    const innermost = stack.length - (isNative(stack.at(-1)) ? 2 : 1);
    let call = root;
    root.add(place);
    stack.forEach((frame, i) => {
      if (folds && i < innermost && inOneLibrary(call.frame, frame)) {
        call.folded.add(frame);
        return;
      }
      const callee = call.children.get(frame.key) ?? new Call(call, frame);
      call.children.set(frame.key, callee);
      call = callee;
      call.add(place);
      if (i >= innermost) call.self += seconds;
      addTo(call.lines, frame, seconds);
    });
  }
  return root;
}

/** @param {ProfileFrame | undefined} caller @param {ProfileFrame} callee */
const inOneLibrary = (caller, callee) =>
  [caller, callee].every((frame) => frame?.file && !frame.is_users) &&
  caller?.package === callee.package;

/** @param {Frame} [frame] */
export const isNative = (frame) => Boolean(frame && !frame.file && frame.function.includes("."));

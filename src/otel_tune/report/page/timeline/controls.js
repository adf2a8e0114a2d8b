// How the pointer and the keyboard move the timeline.

import { byId } from "../kit/dom.js";
import { clock } from "../kit/format.js";
import { stretchAt } from "../kit/numbers.js";
import { hideTip, showTip } from "../kit/tip.js";
import { describeDriver, describeTrial } from "./describe.js";
import { AXIS_HEIGHT } from "./lanes.js";
import { GUTTER } from "./view.js";

/** @import { Timeline } from "./timeline.js" */

// A press that moves further than this is a drag, not a click.
const DRAG_PIXELS = 4;

/** @param {Timeline} timeline */
export function controlTimeline(timeline) {
  byId("zoom-in").onclick = () => timeline.move((view) => view.zoom(0.5));
  byId("zoom-out").onclick = () => timeline.move((view) => view.zoom(2));
  byId("scroller").onkeydown = (event) => onKey(timeline, event);
  byId("plots").addEventListener("wheel", (event) => onWheel(timeline, event), { passive: false });
  followPointer(timeline);
}

/** @param {Timeline} timeline @param {KeyboardEvent} event */
function onKey(timeline, event) {
  const action = {
    ArrowLeft: () => timeline.move((view) => view.pan(-view.length / 5)),
    ArrowRight: () => timeline.move((view) => view.pan(view.length / 5)),
    ArrowUp: () => timeline.step(-1),
    ArrowDown: () => timeline.step(1),
    "+": () => timeline.move((view) => view.zoom(0.5)),
    "=": () => timeline.move((view) => view.zoom(0.5)),
    "-": () => timeline.move((view) => view.zoom(2)),
    Enter: () => timeline.open(),
  }[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

/** @param {Timeline} timeline @param {WheelEvent} event */
function onWheel(timeline, event) {
  // A pinch arrives as Ctrl + wheel. The plain wheel is left to scroll the page.
  if (event.ctrlKey || event.metaKey) {
    const factor = Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 120);
    timeline.move((view) => view.zoom(factor, view.time(within("plots", event).x)));
  } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    timeline.move((view) => view.pan(event.deltaX * view.secondsPerPixel));
  } else return;
  event.preventDefault();
}

/** @param {Timeline} timeline */
function followPointer(timeline) {
  const plots = byId("plots");
  /** @type {{x: number, isDrag: boolean} | null} */
  let press = null;
  plots.onpointerdown = (event) => {
    // On the scroller itself, it is the scroll bar that is pressed.
    if (event.button !== 0 || event.target === byId("scroller")) return;
    press = { x: event.clientX, isDrag: false };
    plots.setPointerCapture(event.pointerId);
  };
  plots.onpointermove = (event) => {
    if (!press) return showTip(describe(timeline, event), event);
    const pixels = press.x - event.clientX;
    if (!press.isDrag && Math.abs(pixels) <= DRAG_PIXELS) return;
    press = { x: event.clientX, isDrag: true };
    hideTip();
    timeline.move((view) => view.pan(pixels * view.secondsPerPixel));
  };
  plots.onpointerup = (event) => {
    const trial = press?.isDrag === false && trialUnder(timeline, event);
    press = null;
    hideTip();
    if (trial) timeline.open(trial);
  };
  plots.onpointercancel = () => {
    press = null;
  };
  plots.onpointerleave = hideTip;
}

/** @param {string} id @param {MouseEvent} event */
function within(id, { clientX, clientY }) {
  const { left, top, bottom } = byId(id).getBoundingClientRect();
  return { x: clientX - left, y: clientY - top, isInside: top <= clientY && clientY < bottom };
}

/** @param {Timeline} timeline @param {MouseEvent} event */
function trialUnder(timeline, event) {
  const { x, y, isInside } = within("lanes", event);
  return isInside ? timeline.trialAt(timeline.view.time(x), y) : undefined;
}

/** @param {Timeline} timeline @param {MouseEvent} event The lines of the tooltip. */
function describe(timeline, event) {
  const [{ view, charts }, { run }] = [timeline, timeline.store];
  const axis = within("lanes-axis", event);
  if (axis.x < GUTTER) return [];
  const time = view.time(axis.x);
  const now = clock(time, view.secondsPerPixel * 10);
  const [moment, trial] = [stretchAt(run.moments, time), trialUnder(timeline, event)];
  if (within("charts", event).isInside) return moment ? [now, ...charts.describe(moment)] : [];
  if (axis.isInside && axis.y > AXIS_HEIGHT) {
    return [`The driver at ${now}`, ...describeDriver(run, time)];
  }
  return trial ? [`Trial ${trial.id} at ${now}`, ...describeTrial(run, trial, time)] : [];
}

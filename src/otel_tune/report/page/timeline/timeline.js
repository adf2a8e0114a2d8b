// The timeline: which lanes and which stretch of time are in sight.

import { isPrinting, onRestyle } from "../kit/appearance.js";
import { byId, fill, reveal } from "../kit/dom.js";
import { duration, fromTo, number } from "../kit/format.js";
import { stretchAt } from "../kit/numbers.js";
import { stretchFrom, timeText } from "../run/address.js";
import { NO_PROCESS } from "../run/path.js";
import { Charts } from "./charts.js";
import { legendOf } from "./describe.js";
import { paintBackground, paintRows, paintTop, TOP_HEIGHT } from "./lanes.js";
import { rowsByNode, rowsByTrial, staysByNode } from "./rows.js";
import { Surface } from "./surface.js";
import { GUTTER, View } from "./view.js";

// With more, a lane each is a long thin staircase, and lanes by node show the pattern.
const MAX_FOR_A_LANE_EACH = 50;
const LANES_HEIGHT = 358;
const ROW_HEIGHT = { most: 22, leastForATrial: 14, leastForANode: 5 };

export class Timeline {
  /** @type {import("./rows.js").Row[]} */
  #rows = [];
  #rowHeight = 0;
  #isScrolled = false;
  /** @type {Trial | undefined} The chosen trial, or the one that the arrow keys have come to. */
  #current;
  #byNode;
  #frame = 0;
  #scroller = byId("scroller");

  /** @param {Store} store */
  constructor(store) {
    const { run } = store;
    this.store = store;
    this.view = new View(run.seconds);
    this.#byNode = staysByNode(run);
    this.charts = new Charts(run);
    fill(byId("legend"), legendOf(run));
    const thinned = `Detail is thinned; totals are exact. ${run.thinned.join(" ")}`;
    fill(byId("thinned"), thinned).hidden = !run.thinned.length;

    const layout = /** @type {HTMLSelectElement} */ (byId("layout"));
    layout.onchange = () => store.go({ lanes: layout.value });
    store.watch(["filter", "finding", "lanes"], () => {
      layout.value = layoutOf(store);
      this.#arrange(layout.value === "node");
    });
    store.watch(["trial", "lanes"], () => this.#point(store.trial ?? this.#current));
    store.watch(["time"], () => {
      const { start, end } = stretchFrom(store.state.time) ?? { start: 0, end: run.seconds };
      this.view.show(start, end);
      this.#paintSoon();
    });
    this.#scroller.onscroll = () => {
      this.#isScrolled = this.#scroller.scrollTop > 0;
      this.#paintSoon();
    };
    onRestyle(() => this.#paint(true));
    this.#paint(true);
  }

  /** @param {(view: View) => void} change A zoom or a pan, which goes into the address. */
  move(change) {
    const { view } = this;
    change(view);
    this.store.go({ time: view.length < view.seconds ? timeText(view) : "" }, "zoom");
  }

  /** @param {number} by Places down the list of trials. */
  step(by) {
    const { shown } = this.store;
    const trial = shown[(this.#current ? shown.indexOf(this.#current) : -1) + by];
    if (!trial) return;
    fill(byId("spoken"), `Trial ${trial.id}, ${trial.status}, held for ${duration(trial.held)}`);
    this.#point(trial);
  }

  open(trial = this.#current) {
    if (!trial) return;
    this.store.go({ ...NO_PROCESS, trial: trial.id });
    reveal("trial-title", "nearest");
  }

  /** @param {number} time @param {number} y From the top of the lanes in sight. */
  trialAt(time, y) {
    const row = this.#rows[Math.floor((y + this.#scroller.scrollTop) / this.#rowHeight)];
    return row && stretchAt(row.stays, time)?.trial;
  }

  /** @param {boolean} isByNode */
  #arrange(isByNode) {
    const { shown, trial } = this.store;
    this.#rows = isByNode ? rowsByNode(this.store, this.#byNode) : rowsByTrial(shown);
    const least = isByNode ? ROW_HEIGHT.leastForANode : ROW_HEIGHT.leastForATrial;
    const fitted = Math.floor(LANES_HEIGHT / this.#rows.length);
    this.#rowHeight = Math.min(ROW_HEIGHT.most, Math.max(least, fitted));
    byId("extent").style.height = `${Math.max(1, this.#rows.length) * this.#rowHeight}px`;
    // Setting it makes the browser lay the page out, even if it does not change.
    if (this.#isScrolled) this.#scroller.scrollTop = 0;
    this.#point(trial);
  }

  /** @param {Trial | undefined} trial It is marked, and its lane is scrolled into sight. */
  #point(trial) {
    this.#current = trial;
    this.#paintSoon();
    if (!trial) return;
    const index = this.#rows.findIndex((row) => row.stays.some((stay) => stay.trial === trial));
    if (index < 0) return;
    const [scroller, top] = [this.#scroller, index * this.#rowHeight];
    const least = top + this.#rowHeight - scroller.clientHeight;
    scroller.scrollTop = Math.max(least, Math.min(top, scroller.scrollTop));
  }

  #paintSoon() {
    this.#frame ||= requestAnimationFrame(() => this.#paint(false));
  }

  /** @param {boolean} isRestyled */
  #paint(isRestyled) {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { view, charts } = this;
    const { run, finding } = this.store;
    const { clientWidth, clientHeight, scrollTop } = this.#scroller;
    // A scroll bar may have come or gone.
    const isResized = view.width !== clientWidth;
    view.width = Math.max(GUTTER + 1, clientWidth);
    view.density = devicePixelRatio;
    if (isRestyled || isResized) charts.redraw(view);
    else charts.follow(view);
    const [rows, rowHeight] = [this.#rows, this.#rowHeight];
    const axis = new Surface(canvas("lanes-axis"), view, TOP_HEIGHT);
    const lanes = new Surface(canvas("lanes"), view, clientHeight);
    paintTop(axis, run);
    paintRows(lanes, run, { rows, rowHeight, scrolled: scrollTop, current: this.#current });
    for (const surface of [axis, lanes]) paintBackground(surface, finding?.stretch);
    const inSight = Math.round(clientHeight / rowHeight);
    const cut = isPrinting() && inSight < rows.length;
    fill(byId("zoomed"), fromTo(view), cut && `, ${inSight} of ${number(rows.length)} lanes`);
  }
}

/** @param {string} id */
const canvas = (id) => /** @type {HTMLCanvasElement} */ (byId(id));

/** @param {Store} store */
function layoutOf({ state, shown }) {
  if (state.lanes === "node" || state.lanes === "trial") return state.lanes;
  const begun = shown.filter((trial) => trial.attemptCount);
  return begun.length > MAX_FOR_A_LANE_EACH ? "node" : "trial";
}

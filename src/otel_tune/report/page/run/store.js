// The page's one state. Every part changes it through `go` and draws from `watch`, so a click, a
// link and the Back button all take the same road.

import { Fields } from "../find/fields.js";
import { applyFilter } from "../find/filter.js";
import { reveal } from "../kit/dom.js";
import { catchUp, isInSight, putOff } from "../kit/later.js";
import { hashOf, KEYS, stateFrom } from "./address.js";

// Browsers refuse to rewrite an address more often than a few times a second.
const REWRITE_EVERY_MS = 350;
const VISITED = "visited";

export class Store {
  /** @type {{keys: (keyof State)[], listener: () => void, part?: string}[]} */
  #watchers = [];
  #gesture = "";
  #rewrite = 0;
  #isShown = new Uint8Array();

  /** @param {Run} run */
  constructor(run) {
    this.run = run;
    this.fields = new Fields(run);
    this.state = stateFrom(location.hash);
    this.filtered = applyFilter(this.fields, run.trials, this.state.filter);
    /** The trials that the filter and the finding both leave. */
    this.shown = this.#narrowed();
    addEventListener("popstate", ({ state: mark }) => {
      this.#cancelRewrite();
      this.endGesture();
      this.#become(stateFrom(location.hash));
      // The browser scrolls back to where the reader has been, but not to where a pasted link leads.
      if (mark !== VISITED) reveal(this.state.at);
      markVisited();
    });
    markVisited();
  }

  get finding() {
    return this.run.findings.find(({ id }) => id === this.state.finding);
  }

  get trial() {
    return this.run.trialsById.get(this.state.trial);
  }

  /** @param {Trial} trial */
  isShown({ index }) {
    return this.#isShown[index] === 1;
  }

  /**
   * Calls `listener` now, and whenever one of `keys` has changed.
   * @param {(keyof State)[]} keys
   * @param {() => void} listener
   * @param {string} [part] The id of what it draws, if that may lag while it is out of sight.
   */
  watch(keys, listener, part) {
    this.#watchers.push({ keys, listener, part });
    listener();
  }

  /**
   * @param {Partial<State>} changes With `at`, the page scrolls to that part.
   * @param {string} [gesture] Changes in a row by one gesture, such as typing, are one step back.
   */
  go(changes, gesture = "") {
    const state = { ...this.state, at: partInSight(), ...changes };
    if (KEYS.some((key) => key !== "at" && state[key] !== this.state[key])) {
      if (gesture && gesture === this.#gesture) this.#rewriteSoon();
      else this.#push(state);
      this.#gesture = gesture;
      this.#become(state);
    }
    if (changes.at) reveal(changes.at);
  }

  endGesture() {
    this.#gesture = "";
  }

  /** @param {State} state */
  #become(state) {
    const changed = KEYS.filter((key) => state[key] !== this.state[key]);
    this.state = state;
    if (changed.includes("filter")) {
      this.filtered = applyFilter(this.fields, this.run.trials, state.filter);
    }
    if (changed.includes("filter") || changed.includes("finding")) this.shown = this.#narrowed();
    const due = this.#watchers.filter(({ keys }) => keys.some((key) => changed.includes(key)));
    // Asked before anything is drawn, when the answer needs no new layout.
    const mayLag = due.map(({ part }) => part && !isInSight(part));
    due.forEach(({ listener, part }, i) => {
      if (part && mayLag[i]) putOff(part, listener);
      else listener();
    });
    if (this.#gesture !== "typing") catchUp();
  }

  #narrowed() {
    const [{ trials }, named] = [this.filtered, new Set(this.finding?.trials)];
    const shown = named.size ? trials.filter((trial) => named.has(trial.id)) : trials;
    this.#isShown = new Uint8Array(this.run.trials.length);
    for (const { index } of shown) this.#isShown[index] = 1;
    return shown;
  }

  /** @param {State} state */
  #push(state) {
    if (!hasAddress()) return;
    if (this.#rewrite) this.#rewriteNow();
    history.pushState(VISITED, "", hashOf(state));
  }

  #rewriteSoon() {
    if (hasAddress()) this.#rewrite ||= setTimeout(() => this.#rewriteNow(), REWRITE_EVERY_MS);
  }

  #rewriteNow() {
    this.#cancelRewrite();
    history.replaceState(VISITED, "", hashOf(this.state));
  }

  #cancelRewrite() {
    clearTimeout(this.#rewrite);
    this.#rewrite = 0;
  }
}

/** A notebook's frame has none, and its history is the notebook's. */
const hasAddress = () => location.protocol !== "about:";

const markVisited = () => hasAddress() && history.replaceState(VISITED, "");

function partInSight() {
  const parts = [...document.querySelectorAll("main section:not([hidden])")];
  const part = parts.find((each) => each.getBoundingClientRect().bottom > innerHeight / 3);
  return scrollY && part ? part.id : "";
}

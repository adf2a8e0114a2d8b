// A flame graph that grows downwards. Each call is a button, so the keyboard and a screen reader
// can walk it, and its names are text on paper.

import { element, fill } from "../kit/dom.js";
import { duration, label, percent, plural } from "../kit/format.js";
import { heaviest } from "../kit/numbers.js";
import { shares, worthListing } from "../kit/parts.js";
import { Call, callTree, isNative } from "./calls.js";
import { frameText, secondsByCategory, secondsByState, secondsOf } from "./samples.js";

// Narrower calls are not drawn until a zoom widens them, which bounds the buttons in a row.
const MIN_CALL_WIDTH = 0.004;
// A call takes a category's colour only if this much of its time is in that category.
const MIN_PURITY = 0.9;
const KEYS =
  "Callers are above what they call, and width is time. Click a call, or use the arrow keys and " +
  "Enter, to zoom. Narrow calls appear as you zoom in.";

export class FlameGraph {
  #store;
  #root = new Call();
  #zoomed = this.#root;
  /** @type {Map<Call, HTMLElement>} With each row from left to right. */
  #drawn = new Map();
  /** @type {HTMLInputElement} */
  #search = element("input", {
    type: "search",
    "aria-label": "Search calls",
    placeholder: "Search: function or file",
    input: () => this.#store.go({ search: this.#search.value }, "searching"),
  });
  #found = element("span.found", { "aria-live": "polite" });
  /** @type {HTMLInputElement} */
  #folds = element("input", {
    type: "checkbox",
    change: () => this.#store.go({ unfolded: this.#folds.checked ? "" : "1", call: "" }),
  });
  #reset = element("button", { type: "button", click: () => this.#zoom(this.#root) }, "Reset zoom");
  #graph = element("div.flame", {
    role: "application",
    "aria-label": "Flame graph",
    "aria-description": KEYS,
    mouseleave: () => this.#tell(this.#focused() ?? this.#zoomed),
  });
  #readout = element("div.readout", {});

  element = element(
    "div.calls",
    {},
    element(
      "div.toolbar",
      {},
      this.#search,
      this.#found,
      element("label", {}, this.#folds, "Fold library calls"),
      this.#reset,
    ),
    element("div", {}, this.#graph, this.#readout),
    element(
      "ul.legend.aside",
      {},
      element("li", {}, element("span.call.users.compute", {}, "your code")),
      element("li", {}, element("span.call.compute", {}, "a library")),
      element("li", {}, element("span.call.compute", {}, "with calls folded ⋯")),
      element("li", {}, element("span.call.mixed", {}, "several categories")),
    ),
    element("p.aside.hint", {}, KEYS),
  );

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    store.watch(["call"], () => this.#draw());
    store.watch(["search"], () => this.#mark());
  }

  /** @param {Place[]} places */
  show(places) {
    this.#folds.checked = !this.#store.state.unfolded;
    this.#root = callTree(places, this.#folds.checked);
    this.#draw();
  }

  /** @param {Call} call */
  #zoom(call) {
    this.#store.go({ call: call.path });
    this.#drawn.get(call)?.focus();
  }

  #draw() {
    const zoomed = this.#root.follow(this.#store.state.call);
    this.#zoomed = zoomed;
    this.#drawn = new Map();
    for (const call of zoomed.callers) this.#add(call, 0, 1).classList.add("above");
    let depth = 0;
    /** @param {Call} call @param {number} left @param {number} width */
    const descend = (call, left, width) => {
      this.#add(call, left, width).tabIndex = call === zoomed ? 0 : -1;
      depth = Math.max(depth, call.depth);
      for (const callee of call.callees) {
        const share = callee.seconds / zoomed.seconds;
        if (!(share >= MIN_CALL_WIDTH)) break;
        descend(callee, left, share);
        left += share;
      }
    };
    descend(zoomed, 0, 1);
    fill(this.#graph, [...this.#drawn.values()]).style.setProperty("--rows", `${depth + 1}`);
    this.#reset.disabled = zoomed === this.#root;
    this.#mark();
    this.#tell(zoomed);
  }

  /** @param {Call} call @param {number} left @param {number} width */
  #add(call, left, width) {
    const [category, purity] = shares(secondsByCategory(call.places))[0] ?? [];
    const button = element(
      `button.call.${purity >= MIN_PURITY ? category : "mixed"}`,
      {
        type: "button",
        tabindex: -1,
        style: `--row: ${call.depth}; left: ${left * 100}%; width: ${width * 100}%`,
        click: () => this.#zoom(call),
        // Not mouseenter, which also fires when the keyboard scrolls a call under the pointer.
        mousemove: () => this.#tell(call),
        focus: () => this.#enter(call),
        keydown: (/** @type {KeyboardEvent} */ event) => this.#press(event, call),
      },
      element("span", {}, titleOf(call)),
    );
    button.classList.toggle("users", Boolean(call.frame?.is_users));
    this.#drawn.set(call, button);
    return button;
  }

  #focused() {
    return [...this.#drawn].find(([, button]) => button === document.activeElement)?.[0];
  }

  /** @param {Call} call The graph is one stop for the Tab key, at the call last in focus. */
  #enter(call) {
    for (const [each, button] of this.#drawn) button.tabIndex = each === call ? 0 : -1;
    this.#tell(call);
    const lines = [...this.#readout.children].map((line) => line.textContent);
    this.#drawn.get(call)?.setAttribute("aria-description", lines.join(". "));
  }

  /** @param {KeyboardEvent} event @param {Call} call */
  #press(event, call) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const row = [...this.#drawn.keys()].filter((other) => other.depth === call.depth);
    const moves = new Map([
      ["ArrowUp", call.parent],
      ["ArrowDown", call.callees.find((callee) => this.#drawn.has(callee))],
      ["ArrowLeft", row[row.indexOf(call) - 1]],
      ["ArrowRight", row[row.indexOf(call) + 1]],
    ]);
    if (moves.has(event.key)) this.#drawn.get(moves.get(event.key) ?? call)?.focus();
    else if (event.key === "Escape" && this.#zoomed !== this.#root) this.#zoom(this.#root);
    else return;
    event.preventDefault();
  }

  #mark() {
    const { search } = this.#store.state;
    if (this.#search.value !== search) this.#search.value = search;
    const query = search.trim().toLowerCase();
    /** @param {Frame} [frame] */
    const matches = (frame) =>
      Boolean(query && frame && frameText(frame).toLowerCase().includes(query));
    for (const [{ frame, folded }, button] of this.#drawn) {
      button.classList.toggle("match", [frame, ...folded].some(matches));
    }
    this.#graph.classList.toggle("searched", query !== "");
    const found = this.#root.places.filter((place) => place.stack.some(matches));
    fill(this.#found, query && (found.length ? `Found in ${this.#amount(found)}` : "Not found"));
  }

  /** @param {Place[]} places */
  #amount(places) {
    const seconds = secondsOf(places);
    return `${duration(seconds)} (${percent(seconds / (this.#root.seconds || 1))})`;
  }

  /** @param {Call} call */
  #tell(call) {
    const { frame, places } = call;
    /** @param {Record<string, number>} seconds */
    const split = (seconds) =>
      worthListing(shares(seconds))
        .map(([name, share]) => `${percent(share)} ${label(name)}`)
        .join(", ");
    fill(
      this.#readout,
      element(
        "p",
        {},
        element("b", {}, frame?.function ?? "all"),
        " ",
        frame && element("span.where", {}, originOf(call, frame)),
      ),
      element(
        "p",
        {},
        this.#amount(places),
        frame && (call.self ? `, self time ${duration(call.self)}` : ", no self time"),
        ` · ${split(secondsByState(places))} · ${split(secondsByCategory(places))}`,
      ),
    );
  }
}

/** @param {Call} call The first of some folded calls is often a `wrapper`: its package says more. */
function titleOf({ frame, folded }) {
  if (!frame || !folded.size) return frame?.function ?? "all";
  return `${frame.package ? `${frame.package}: ` : ""}${frame.function} ⋯`;
}

/** @param {Call} call @param {ProfileFrame} frame */
function originOf({ lines, folded }, frame) {
  if (!frame.file) return isNative(frame) ? "written in C" : "calls too small to keep apart";
  const hidden = new Set([...folded].map(({ key }) => key)).size;
  return [
    `${frame.file}:${heaviest(lines).line}`,
    lines.size > 1 && `the busiest of ${lines.size} lines`,
    frame.is_users && "your code",
    hidden > 0 && `${plural(hidden, "function")} folded`,
  ]
    .filter(Boolean)
    .join(", ");
}

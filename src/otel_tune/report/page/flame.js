// A flame graph that grows downwards, with a button for each call.

import { calleesOf, callTree, isNative } from "./calls.js";
import { element, fill } from "./dom.js";
import { duration, fineShare, label, percent, plural } from "./format.js";
import { shares } from "./parts.js";
import { heaviest, secondsByCategory, secondsByState, secondsOf } from "./samples.js";

// Narrower calls are not drawn until a zoom widens them, which bounds the buttons in a row.
const MIN_CALL_WIDTH = 0.004;
// A call takes a category's colour only if this much of its time is in that category.
const MIN_PURITY = 0.9;
const FLAME_KEYS =
  "Callers are above what they call, and width is time. Click a call, or use the arrow keys and " +
  "Enter, to zoom. Narrow calls appear as you zoom in.";

export class FlameGraph {
  #places = [];
  #root = null;
  #zoomed = null;
  /** The buttons by node, with each row from left to right. */
  #drawn = new Map();
  #search = element("input", {
    type: "search",
    "aria-label": "Search calls",
    placeholder: "Search: function or file",
    input: () => this.#mark(),
  });
  #found = element("span.found", { "aria-live": "polite" });
  #folds = element("input", { type: "checkbox", checked: "", change: () => this.#grow() });
  #reset = element("button", { type: "button", click: () => this.#zoom(this.#root) }, "Reset zoom");
  #graph = element("div.flame", {
    role: "application",
    "aria-label": "Flame graph",
    "aria-description": FLAME_KEYS,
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
    element("p.aside", {}, FLAME_KEYS),
  );

  show(places) {
    this.#places = places;
    this.#grow();
  }

  find(frame) {
    this.#search.value = frameText(frame);
    this.#draw(this.#root);
    this.#search.scrollIntoView({ block: "nearest" });
  }

  #grow() {
    this.#root = callTree(this.#places, this.#folds.checked);
    this.#draw(this.#root);
  }

  #zoom(node) {
    this.#draw(node);
    this.#drawn.get(node).focus();
  }

  #draw(zoomed) {
    this.#zoomed = zoomed;
    this.#drawn = new Map();
    const above = [];
    for (let node = zoomed.parent; node; node = node.parent) above.unshift(node);
    for (const node of above) this.#add(node, 0, 1).classList.add("above");
    let depth = 0;
    const descend = (node, left, width) => {
      this.#add(node, left, width);
      depth = Math.max(depth, node.depth);
      for (const callee of calleesOf(node)) {
        const share = callee.seconds / zoomed.seconds;
        if (!(share >= MIN_CALL_WIDTH)) break;
        descend(callee, left, share);
        left += share;
      }
    };
    descend(zoomed, 0, 1);
    fill(this.#graph, [...this.#drawn.values()]).style.setProperty("--rows", depth + 1);
    this.#drawn.get(zoomed).tabIndex = 0;
    this.#reset.disabled = zoomed === this.#root;
    this.#mark();
    this.#tell(zoomed);
  }

  #add(node, left, width) {
    const [category, purity] = shares(secondsByCategory(node.places))[0] ?? [];
    const button = element(
      `button.call.${purity >= MIN_PURITY ? category : "mixed"}`,
      {
        type: "button",
        tabindex: -1,
        style: `--row: ${node.depth}; left: ${left * 100}%; width: ${width * 100}%`,
        click: () => this.#zoom(node),
        // Not mouseenter, which also fires when the keyboard scrolls a call under the pointer.
        mousemove: () => this.#tell(node),
        focus: () => this.#enter(node),
        keydown: (event) => this.#press(event, node),
      },
      element("span", {}, callTitle(node)),
    );
    button.classList.toggle("users", Boolean(node.frame?.isUsers));
    this.#drawn.set(node, button);
    return button;
  }

  #focused() {
    return [...this.#drawn].find(([, button]) => button === document.activeElement)?.[0];
  }

  /** The graph is one stop for the Tab key, at the call that last had the focus. */
  #enter(node) {
    const button = this.#drawn.get(node);
    this.#graph.querySelector("[tabindex='0']").tabIndex = -1;
    button.tabIndex = 0;
    this.#tell(node);
    button.setAttribute("aria-description", this.#readout.innerText);
  }

  #press(event, node) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const row = [...this.#drawn.keys()].filter((other) => other.depth === node.depth);
    const moves = {
      ArrowUp: node.parent,
      ArrowDown: calleesOf(node).find((callee) => this.#drawn.has(callee)),
      ArrowLeft: row[row.indexOf(node) - 1],
      ArrowRight: row[row.indexOf(node) + 1],
    };
    if (event.key in moves) this.#drawn.get(moves[event.key])?.focus();
    else if (event.key === "Escape" && this.#zoomed !== this.#root) this.#zoom(this.#root);
    else return;
    event.preventDefault();
  }

  #mark() {
    const query = this.#search.value.trim().toLowerCase();
    const matches = (frame) => frameText(frame).toLowerCase().includes(query);
    const isMatch = ({ frame, folded }) => frame !== null && [frame, ...folded].some(matches);
    for (const [node, button] of this.#drawn) {
      button.classList.toggle("match", query !== "" && isMatch(node));
    }
    this.#graph.classList.toggle("searched", query !== "");
    const found = query && this.#places.filter((place) => place.stack.some(matches));
    fill(this.#found, found && (found.length ? `Found in ${this.#amount(found)}` : "Not found"));
  }

  #amount(places) {
    const seconds = secondsOf(places);
    return `${duration(seconds)} (${fineShare(seconds / (this.#root.seconds || 1))})`;
  }

  #tell(node) {
    const { frame, places } = node;
    const split = (seconds) =>
      shares(seconds)
        .filter(([, share]) => share >= 0.005)
        .map(([name, share]) => `${percent(share)} ${label(name)}`)
        .join(", ");
    fill(
      this.#readout,
      element(
        "p",
        {},
        element("b", {}, frame?.function ?? "all"),
        " ",
        frame && element("span.where", {}, originOf(node)),
      ),
      element(
        "p",
        {},
        this.#amount(places),
        frame && (node.self ? `, self time ${duration(node.self)}` : ", no self time"),
        ` · ${split(secondsByState(places))} · ${split(secondsByCategory(places))}`,
      ),
    );
  }
}

/** The first of some folded calls is often a `wrapper`, which says less than its package does. */
function callTitle({ frame, folded }) {
  if (!folded.size) return frame?.function ?? "all";
  return `${frame.package ? `${frame.package}: ` : ""}${frame.function} ⋯`;
}

/** The quotes let a search ask for a whole name. */
const frameText = (frame) => `"${frame.function}" ${frame.file}`;

function originOf({ frame, lines, folded }) {
  if (!frame.file) return isNative(frame) ? "written in C" : "calls too small to keep apart";
  const hidden = new Set([...folded].map(({ key }) => key)).size;
  return [
    `${frame.file}:${heaviest(lines).line}`,
    lines.size > 1 && `the busiest of ${lines.size} lines`,
    frame.isUsers && "your code",
    hidden > 0 && `${plural(hidden, "function")} folded`,
  ]
    .filter(Boolean)
    .join(", ");
}

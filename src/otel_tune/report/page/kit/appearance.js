// Light, dark and paper. The style sheets follow these by themselves, and canvases must be told.

import { byId, element } from "./dom.js";
import { catchUp } from "./later.js";
import { prepareForPaper } from "./paper.js";

/** @type {Map<string, string>} */
const colors = new Map();
/** @type {(() => void)[]} */
const painters = [];

/** @param {string} name A variable of the style sheets, or `#rgb`. */
export function color(name) {
  if (name.startsWith("#")) return name;
  let found = colors.get(name);
  if (!found) {
    // A canvas can't resolve light-dark() itself.
    const probe = document.body.appendChild(element("i", { style: `color: var(--${name})` }));
    found = getComputedStyle(probe).color;
    colors.set(name, found);
    probe.remove();
  }
  return found;
}

export const CANVAS_FONT = '12px system-ui, "Liberation Sans", sans-serif';

/** @param {() => void} paint Called when the colours or the page's width have changed. */
export const onRestyle = (paint) => painters.push(paint);

export const isPrinting = () => document.documentElement.classList.contains("printing");

function restyle() {
  colors.clear();
  for (const paint of painters) paint();
}

export function followAppearance() {
  followTheme();
  followPrinting();
  const { body } = document;
  let width = body.clientWidth;
  new ResizeObserver(() => {
    if (body.clientWidth === width) return;
    width = body.clientWidth;
    requestAnimationFrame(restyle);
  }).observe(body);
}

function followTheme() {
  const { style } = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = restyle;
  byId("theme").onclick = () => {
    const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches;
    style.colorScheme = isDark ? "light" : "dark";
    restyle();
  };
}

/** A browser lays the page out for paper too late for a canvas, so a class does it beforehand. */
function followPrinting() {
  const { classList } = document.documentElement;
  let putBack = () => {};
  addEventListener("beforeprint", () => {
    putBack();
    classList.add("printing");
    catchUp();
    putBack = prepareForPaper();
    restyle();
  });
  addEventListener("afterprint", () => {
    putBack();
    putBack = () => {};
    classList.remove("printing");
    restyle();
  });
}

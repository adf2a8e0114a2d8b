// The only way that anything gets on to the page. Strings become text, never markup.

import { visible } from "./format.js";

/** @param {string} id One that page.html has. */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * `element("p.aside", {title: "…"}, "text", child)`. Empty children are left out.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {Attributes} attributes A function among them listens for the event of that name.
 * @param {Child[]} children
 */
export function element(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function")
      made.addEventListener(name, /** @type {EventListener} */ (value));
    else made.setAttribute(name, visible(String(value)));
  }
  return /** @type {ElementOf<Selector>} */ (fill(made, ...children));
}

/** @param {HTMLElement} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap(nodesOf));
  return parent;
}

/** @param {Child} child @returns {(Node | string)[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (!child) return [];
  return [child instanceof Node ? child : visible(child)];
}

/** @param {Child} text @param {() => unknown} click @param {Attributes} [attributes] */
export const link = (text, click, attributes) =>
  element("button.plain.link", { type: "button", click, ...attributes }, text);

/**
 * Scrolls a part of the page to the top, clear of the bar that sticks there.
 * @param {string} id
 * @param {ScrollLogicalPosition} [block]
 */
export function reveal(id, block = "start") {
  document.documentElement.style.scrollPaddingTop = `${byId("bar").offsetHeight + 8}px`;
  document.getElementById(id)?.scrollIntoView({ block });
}

// Pieces that several parts of the page show.

import { element } from "./dom.js";
import { label, percent, plural } from "./format.js";
import { sum } from "./numbers.js";

// A smaller share is in the bar and its tooltip, and not in the legend.
const MIN_SHARE_LISTED = 0.005;

/** @param {string} selector @param {string} use @param {string} style @param {Child} [content] */
const filled = (selector, use, style, content) =>
  element(`${selector}.fill.${use}`, { style: `--fill: var(--${use}); ${style}` }, content);

/** @param {string} use @param {Child} text */
export const legendEntry = (use, text) => element("li", {}, filled("span.swatch", use, ""), text);

/**
 * Each use that took any time, largest first and idle last.
 * @param {Record<string, number>} seconds
 * @returns {Share[]}
 */
export function shares(seconds) {
  const whole = sum(Object.values(seconds));
  return Object.entries(seconds)
    .filter(([, spent]) => spent > 0)
    .sort(
      ([a, first], [b, second]) => Number(a === "idle") - Number(b === "idle") || second - first,
    )
    .map(([use, spent]) => [use, spent / whole, spent]);
}

/** @param {Share[]} parts */
export const worthListing = (parts) => parts.filter(([, share]) => share > MIN_SHARE_LISTED);

/** @param {Share[]} parts @param {{labelled?: boolean, description?: string}} [options] */
export function shareBar(parts, { labelled = true, description } = {}) {
  const words = parts.map(([use, share]) => `${percent(share)} ${label(use)}`);
  return element(
    "div.bar",
    {
      role: "img",
      "aria-label": description ?? words.join(", "),
      title: description ?? words.join("\n"),
    },
    parts.map(([use, share], i) =>
      filled("span", use, `flex: ${share * 1000}`, labelled && element("b", {}, words[i])),
    ),
  );
}

/** @param {Share[]} parts */
export const shareLegend = (parts) =>
  element(
    "ul.legend",
    {},
    worthListing(parts).map(([use, share]) => legendEntry(use, `${label(use)} ${percent(share)}`)),
  );

/** @param {Run} run @param {string} trace @param {string} whose */
export function traceLinks(run, trace, whose) {
  return Object.entries(run.links).map(([viewer, address]) =>
    element(
      "a",
      { href: address.replace("TRACE_ID", trace), target: "_blank", rel: "noreferrer" },
      `${whose} trace in ${viewer}`,
    ),
  );
}

/**
 * The first few, and the rest folded.
 * @param {HTMLElement[]} items
 * @param {number} most
 * @param {string} noun
 */
export function firstFew(items, most, noun) {
  const rest = items.slice(most);
  return [
    items.slice(0, most),
    rest.length > 0 &&
      element("details", {}, element("summary", {}, plural(rest.length, noun)), rest),
  ];
}

/** @param {string} text Backquotes mark what can be typed. */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? element("kbd", {}, part) : part));

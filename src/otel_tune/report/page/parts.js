// Pieces that the summary and a trial's details both show.

import { element } from "./dom.js";
import { label, located, percent, sum } from "./format.js";

const filled = (selector, use, style = "", ...children) =>
  element(`${selector}.fill.${use}`, { style: `--fill: var(--${use}); ${style}` }, children);

export const legendEntry = (use, ...text) => element("li", {}, filled("span.swatch", use), text);

/** `[use, share, seconds]` for each use that took any time, largest first and idle last. */
export function shares(seconds) {
  const whole = sum(Object.values(seconds));
  return Object.entries(seconds)
    .filter(([, spent]) => spent > 0)
    .map(([use, spent]) => [use, spent / whole, spent])
    .sort(([a, first], [b, second]) => (a === "idle") - (b === "idle") || second - first);
}

export function shareBar(parts, { labelled = true } = {}) {
  const words = parts.map(([use, share]) => `${percent(share)} ${label(use)}`);
  return element(
    "div.bar",
    { role: "img", "aria-label": words.join(", "), title: words.join("\n") },
    parts.map(([use, share], i) =>
      filled("span", use, `flex: ${share * 1000}`, labelled && element("b", {}, words[i])),
    ),
  );
}

export function traceLinks(run, trace, whose) {
  return Object.entries(run.links).map(([viewer, address]) =>
    element(
      "a",
      { href: address.replace("TRACE_ID", trace), target: "_blank", rel: "noreferrer" },
      `${whose} trace in ${viewer}`,
    ),
  );
}

/** A process's stack with its children's beside it. `most` keeps only so many frames of each. */
export function stacks({ stack, children }, caption, most = Infinity) {
  return element(
    "div.stacks",
    {},
    stack.length > 0 && stackFigure(caption, stack, most),
    children.map((child) =>
      stackFigure(`Child process ${child.pid} (${child.name})`, child.stack, most),
    ),
  );
}

function stackFigure(caption, frames, most) {
  const here = frames.findLastIndex((frame) => frame.is_users);
  // The user's own line stays, however deep the libraries go below it.
  const from = Math.max(0, Math.min(frames.length - most, here < 0 ? Infinity : here));
  const rows = frames.map((frame, i) => frameRow(frame, i === here)).slice(from, from + most);
  const cut = rows.length < frames.length && ` (${rows.length} of ${frames.length} frames)`;
  return element(
    "figure.stack",
    {},
    element("figcaption.aside", {}, caption, cut),
    element("ol", {}, rows.length ? rows : element("li", {}, "no stack was taken")),
  );
}

function frameRow(frame, isHere) {
  return element(
    `li${frame.is_users ? ".users" : ""}${isHere ? ".here" : ""}`,
    { title: frame.file },
    located(frame),
    frame.is_users && frame.source && element("span", {}, frame.source),
  );
}

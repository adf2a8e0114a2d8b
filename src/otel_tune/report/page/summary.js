// The first screen: where the time went, the findings, and what was done about them.

import { byId, element, fill } from "./dom.js";
import { duration, label, percent, plural } from "./format.js";
import { legendEntry, shareBar, shares, stacks, traceLinks } from "./parts.js";
import { holdupPart } from "./processes.js";

const FINDINGS_AT_FIRST = 5;
const ACTIONS_AT_FIRST = 2;
const FRAMES_AT_FIRST = 3;
const SYMBOLS = { critical: "■", warning: "▲", note: "●" };

export function showSummary(run) {
  const age = run.status === "running" ? ". This page does not update." : "";
  fill(byId("headline"), run.headline, age);
  const parts = shares(run.usage.seconds);
  fill(
    byId("usage"),
    run.failure && element("pre", {}, run.failure.traceback || run.failure.message),
    parts.length > 0 && [
      element("p.aside", {}, `Where ${run.usage.whole} went`),
      shareBar(parts),
      element(
        "ul.legend",
        {},
        parts
          .filter(([, share]) => share >= 0.005)
          .map(([use, share]) => legendEntry(use, `${label(use)} ${percent(share)}`)),
      ),
    ],
  );
  const facts = { Started: new Date(run.startedUnix * 1000).toLocaleString(), ...run.facts };
  fill(
    byId("facts"),
    Object.entries(facts).map(([name, fact]) => element("span", {}, `${name}: ${fact}`)),
    traceLinks(run, run.trace, "The experiment's"),
  );
}

/** Returns a function that marks one finding as chosen, or none. */
export function showFindings(run, choose) {
  const cards = run.findings.map((finding) => findingCard(finding, choose));
  const rest = cards.slice(FINDINGS_AT_FIRST);
  fill(
    byId("findings"),
    cards.slice(0, FINDINGS_AT_FIRST),
    rest.length > 0 &&
      element("details", {}, element("summary", {}, plural(rest.length, "more finding")), rest),
  );
  return (chosen) =>
    cards.forEach((card, i) => {
      card.querySelector("button").ariaPressed = run.findings[i] === chosen;
    });
}

export function showActions({ actions, actionCount }) {
  const cards = actions.map(actionCard).reverse();
  const rest = cards.slice(ACTIONS_AT_FIRST);
  const forgotten = actionCount - actions.length;
  byId("actions").hidden = !actions.length;
  fill(
    byId("actions"),
    cards.slice(0, ACTIONS_AT_FIRST),
    rest.length > 0 &&
      element("details", {}, element("summary", {}, plural(rest.length, "earlier action")), rest),
    forgotten > 0 && element("p.aside", {}, `${plural(forgotten, "more action")} came before.`),
  );
}

function actionCard({ at, summary, stacks: taken }) {
  return element(
    "article.action",
    {},
    element("p", {}, element("strong", {}, `At ${duration(at)}, `), withCode(summary)),
    taken.length > 0 &&
      element(
        "details",
        {},
        element("summary", {}, "Stacks just before"),
        taken.map(({ caption, stack }) => stacks({ stack, children: [] }, caption)),
      ),
  );
}

function findingCard(finding, choose) {
  const { severity } = finding;
  // Someone who selects a command to copy it does not want the page to move.
  const click = () => getSelection().isCollapsed && choose(finding);
  return element(
    "article.finding",
    { style: `--tone: var(--${severity})`, title: "Show on the timeline", click },
    element(
      "div",
      {},
      element(
        "p.grade",
        {},
        `${SYMBOLS[severity]} ${severity}`,
        finding.lost >= 1 && ` · ${duration(finding.lost)} lost`,
      ),
      element("code", {}, finding.kind),
    ),
    element(
      "div",
      {},
      element("button.plain", { type: "button", "aria-pressed": false }, finding.summary),
      element("p", {}, "Fix: ", withCode(finding.advice)),
      holdupPart(finding),
      severity !== "note" &&
        stacks(
          { stack: finding.stack, children: finding.children.slice(0, 2) },
          stackCaption(finding),
          FRAMES_AT_FIRST,
        ),
    ),
  );
}

function stackCaption({ heldUpBy, isPast, standsStill }) {
  if (heldUpBy) return `Held up by ${heldUpBy}`;
  if (isPast) return "Where it stood";
  return standsStill ? "Where it stands" : "Where the time goes";
}

const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? element("kbd", {}, part) : part));

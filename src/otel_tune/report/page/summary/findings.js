// The findings, each with its fix and the path that leads from it to the line.

import { byId, element, fill, link, reveal } from "../kit/dom.js";
import { duration } from "../kit/format.js";
import { firstFew, withCode } from "../kit/parts.js";
import { stacks } from "../kit/stacks.js";
import { NO_FINDING, pathOf } from "../run/path.js";

const FINDINGS_AT_FIRST = 5;
const FRAMES_AT_FIRST = 3;
const CHILDREN_AT_FIRST = 2;
const SYMBOLS = { critical: "■", warning: "▲", note: "●" };

/** @param {Store} store */
export function showFindings(store) {
  const { findings } = store.run;
  const cards = findings.map((finding) => findingCard(store, finding));
  fill(byId("findings"), firstFew(cards, FINDINGS_AT_FIRST, "more finding")).hidden = !cards.length;
  store.watch(["finding"], () => {
    cards.forEach((card, i) => {
      const isChosen = findings[i] === store.finding;
      card.querySelector("button")?.setAttribute("aria-pressed", String(isChosen));
      if (isChosen) card.closest("details")?.setAttribute("open", "");
    });
  });
}

/** @param {Finding} finding */
export function showCard(finding) {
  const card = byId(cardId(finding));
  card.closest("details")?.setAttribute("open", "");
  reveal(card.id, "nearest");
  card.querySelector("button")?.focus();
}

/** @param {Finding} finding */
const cardId = ({ id }) => `finding-${id}`;

/** @param {Finding} finding */
export const grade = ({ severity }) =>
  element("span.grade", { style: `color: var(--${severity})` }, `${SYMBOLS[severity]} ${severity}`);

/** @param {Store} store @param {Finding} finding */
function findingCard(store, finding) {
  const path = pathOf(store.run, finding);
  /** @param {MouseEvent & {target: Element}} event */
  const click = ({ target }) => {
    // Someone who selects a command to copy it does not want the page to move.
    if (target.closest(".path") || getSelection()?.isCollapsed === false) return;
    store.go(store.finding === finding ? NO_FINDING : path[0].changes);
  };
  const children = finding.children.slice(0, CHILDREN_AT_FIRST);
  return element(
    "article.finding",
    { id: cardId(finding), style: `--tone: var(--${finding.severity})`, click },
    element(
      "div",
      {},
      grade(finding),
      finding.lost >= 1 && element("span.grade", {}, ` · ${duration(finding.lost)} lost`),
      element("code", {}, finding.kind),
    ),
    element(
      "div",
      {},
      element("button.plain.summary", { type: "button" }, finding.summary),
      element("p", {}, "Fix: ", withCode(finding.advice)),
      holdupPart(finding),
      finding.severity !== "note" &&
        stacks({ stack: finding.stack, children }, stackCaption(finding), FRAMES_AT_FIRST),
      element(
        "ol.path",
        { "aria-label": "Follow it" },
        path.map(({ title, changes }) =>
          element(
            "li",
            {},
            link(title, () => store.go(changes)),
          ),
        ),
      ),
    ),
  );
}

/** @param {Finding} finding */
function stackCaption({ heldUpBy, isPast, standsStill }) {
  if (heldUpBy) return `Held up by ${heldUpBy}`;
  if (isPast) return "Where it stood";
  return standsStill ? "Where it stands" : "Where the time goes";
}

/** @param {Finding} finding Who waits for whom, and where the ranks stand. */
function holdupPart({ chain, ranks }) {
  /** @param {{title: string, address?: string, where: string}} place */
  const item = ({ title, address, where }) =>
    element("li", {}, element("b", {}, title), address && ` (${address})`, ` ${where}`);
  /** @param {string} selector @param {string} caption @param {HTMLElement[]} items */
  const list = (selector, caption, items) =>
    items.length > 0 &&
    element("figure", {}, element("figcaption.aside", {}, caption), element(selector, {}, items));
  return (
    chain.length + ranks.length > 0 &&
    element(
      "div.stacks.holdup",
      {},
      list("ol.chain", "From the trial to where it stands still", chain.map(item)),
      list("ul.ranks", "Ranks by place, fewest first", ranks.map(item)),
    )
  );
}

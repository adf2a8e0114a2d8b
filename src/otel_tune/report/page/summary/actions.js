// What otel-tune has done to trials.

import { byId, element, fill } from "../kit/dom.js";
import { duration, plural } from "../kit/format.js";
import { firstFew, withCode } from "../kit/parts.js";
import { stacks } from "../kit/stacks.js";

const ACTIONS_AT_FIRST = 2;

/** @param {Run} run */
export function showActions({ actions, actionCount }) {
  const forgotten = actionCount - actions.length;
  fill(
    byId("actions"),
    firstFew(actions.map(actionCard).reverse(), ACTIONS_AT_FIRST, "earlier action"),
    forgotten > 0 && element("p.aside", {}, `${plural(forgotten, "more action")} came before.`),
  ).hidden = !actions.length;
}

/** @param {Action} action */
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
        taken.map((thread) => stacks(thread, thread.caption)),
      ),
  );
}

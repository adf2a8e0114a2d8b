// What is true of the whole run: its headline, where the time went, and the footer's facts.

import { byId, element, fill } from "../kit/dom.js";
import { shareBar, shareLegend, shares, traceLinks } from "../kit/parts.js";

/** @param {Run} run */
export function showSummary(run) {
  const age = run.status === "running" ? ". This page does not update." : "";
  fill(byId("headline"), run.headline, age);
  const parts = shares(run.usage.seconds);
  fill(
    byId("usage"),
    run.failure && element("pre", { tabindex: 0 }, run.failure.traceback || run.failure.message),
    parts.length > 0 && [
      element("p.aside", {}, `Where ${run.usage.whole} went`),
      shareBar(parts),
      shareLegend(parts),
    ],
  );
  const facts = { Started: new Date(run.startedUnix * 1000).toLocaleString(), ...run.facts };
  fill(
    byId("facts"),
    Object.entries(facts).map(([name, fact]) => element("span", {}, `${name}: ${fact}`)),
    traceLinks(run, run.trace, "The experiment's"),
  );
}

// The objective beside the cost, for the trials that are shown.

import { onRestyle } from "../kit/appearance.js";
import { byId, element, fill, link } from "../kit/dom.js";
import { duration, measure, number, percent } from "../kit/format.js";
import { legendEntry } from "../kit/parts.js";
import { Plot } from "../kit/plot.js";
import { toTrial } from "../run/path.js";
import { curvesChart, hasCurve } from "./curves.js";
import { MAX_DOTS, progressChart, recordsIn, resultsOf, totalCompute } from "./progress.js";

/** @param {Store} store */
export function showObjective(store) {
  const { run } = store;
  const { mode, summary } = run.objective;
  if (!run.trials.some((trial) => hasCurve(trial) || trial.diverged)) return;
  const [allResults, compute] = [resultsOf(run), totalCompute(run)];
  const [curves, byTime, byCompute] = [new Plot(), new Plot(), new Plot()];
  const [words, key] = [element("p", {}), element("ul.legend.aside", {})];
  byTime.element.hidden = byCompute.element.hidden = !mode;
  const plots = element("div.plots", {}, curves.element, byTime.element, byCompute.element);
  byId("objective").append(words, plots, key);
  byId("objective").hidden = false;
  /** @param {Trial} trial */
  const open = (trial) => store.go(toTrial(trial, store.finding));

  function draw() {
    const results = allResults.filter(({ trial }) => store.isShown(trial));
    const records = mode ? recordsIn(results, mode) : [];
    const withCurves = store.shown.filter(hasCurve);
    // Of trials that tie, the report names one.
    const best = results.find(({ trial }) => trial.id === run.objective.best) ?? records.at(-1);
    const chart = curvesChart(store, withCurves, best?.trial, open);
    curves.draw(chart);
    if (mode) {
      byTime.draw(progressChart(run, { results, records }, "time", run.seconds, open));
      byCompute.draw(progressChart(run, { results, records }, "compute", compute, open));
    }
    fill(
      words,
      summary && `${summary} `,
      !mode && "The recording does not say whether more or less is better, so no trial is best. ",
      best && bestWords(run, best, compute, open),
    );
    fill(
      key,
      best && legendEntry("training", "best"),
      store.trial && legendEntry("text", "chosen"),
      withCurves.some((trial) => trial.diverged) &&
        element("li", {}, element("span.DIVERGED", {}, "◆"), " diverged"),
      mode && element("li", {}, "A dot is a trial's latest value."),
      chart.lines.length < withCurves.length &&
        element(
          "li",
          {},
          `${chart.lines.length} of ${number(withCurves.length)} curves are drawn, as an even sample.`,
        ),
      results.length > MAX_DOTS &&
        element("li", {}, `${MAX_DOTS} of ${number(results.length)} grey dots are drawn.`),
    );
  }
  store.watch(["filter", "finding", "trial"], draw, "objective");
  onRestyle(draw);
}

/**
 * @param {Run} run
 * @param {import("./progress.js").Result} best
 * @param {number} allCompute
 * @param {(trial: Trial) => void} open
 */
function bestWords(run, { trial, value, compute }, allCompute, open) {
  const isOfAll = trial.id === run.objective.best;
  const whole = `${run.usage.resource ?? "trial"} time`;
  return [
    link(isOfAll ? "The best trial" : `The best of those shown, ${trial.id},`, () => open(trial)),
    isOfAll ? " came" : ` reached ${measure(value)}`,
    ` after ${duration(compute)} of ${whole}, which is ${percent(compute / (allCompute || 1))} of the run's.`,
  ];
}

// Everything about the chosen trial, under its lane.

import { narrowBy } from "../find/bar.js";
import { quoted } from "../find/syntax.js";
import { onRestyle } from "../kit/appearance.js";
import { byId, element, fill, link } from "../kit/dom.js";
import { clock, duration, fromTo, label, plural } from "../kit/format.js";
import { legendEntry, shareBar, shares, traceLinks } from "../kit/parts.js";
import { Plot } from "../kit/plot.js";
import { stacks } from "../kit/stacks.js";
import { curveChart } from "../objective/curves.js";
import { NO_TRIAL, pathOf } from "../run/path.js";
import { grade, showCard } from "../summary/findings.js";
import { processesPart } from "./processes.js";
import { stepsChart } from "./steps.js";
import { attemptAt } from "./tree.js";

const PLOT_HEIGHT = 150;

/** @param {Store} store */
export function showTrial(store) {
  const section = byId("trial");
  const processes = element("div", { id: "processes" });
  const charts = [curveChart, stepsChart].map((chartOf) => ({ chartOf, plot: new Plot() }));
  const plots = element(
    "div.plots",
    {},
    charts.map(({ plot }) => plot.element),
  );

  function draw() {
    const drawn = charts.map(({ chartOf }) => store.trial && chartOf(store.run, store.trial));
    // All are shown or hidden first, since they share the width.
    charts.forEach(({ plot }, i) => {
      plot.element.hidden = !drawn[i];
    });
    charts.forEach(({ plot }, i) => {
      if (drawn[i]) plot.draw({ ...drawn[i], height: PLOT_HEIGHT });
      else plot.clear();
    });
  }

  section.onkeydown = (event) => {
    if (event.key === "Escape") close(store);
  };
  store.watch(["trial"], () => {
    const { trial } = store;
    fill(section, trial && trialParts(store, trial, processes, plots)).hidden = !trial;
    draw();
    if (trial) byId("trial-title").focus({ preventScroll: true });
  });
  store.watch(["trial", "process"], () => {
    const focused = document.activeElement?.getAttribute("data-process");
    fill(processes, store.trial && processesPart(store, store.trial));
    for (const button of processes.querySelectorAll("button")) {
      if (focused && button.dataset.process === focused) button.focus();
    }
  });
  onRestyle(draw);
}

/** @param {Store} store */
function close(store) {
  store.go(NO_TRIAL);
  byId("scroller").focus();
}

/** @param {Store} store @param {Trial} trial @param {Node} processes @param {Node} plots */
function trialParts(store, trial, processes, plots) {
  const { run, fields } = store;
  const parts = shares({ ...trial.seconds, ...trial.uses });
  const { attempts, attemptCount } = trial;
  const attemptsTitle =
    attempts.length < attemptCount
      ? `${attempts.length} of ${plural(attemptCount, "attempt")}`
      : "Attempts";
  return [
    element(
      "header",
      {},
      element("h2", { id: "trial-title", tabindex: -1 }, `Trial ${trial.id}`),
      element("button", { type: "button", click: () => close(store) }, "Close"),
    ),
    element("p", {}, inBrief(store, trial)),
    traceLinks(run, trial.trace ?? "", "Its"),
    findingsOn(store, trial),
    trial.stalls.map((stall) => stallPart(trial, stall)),
    trial.crashes.map(crashPart),
    processes,
    parts.length > 0 && [
      element("h3", {}, "Phases"),
      shareBar(parts),
      element(
        "ul.legend",
        {},
        parts.map(([use, , spent]) => legendEntry(use, `${label(use)} ${duration(spent)}`)),
      ),
    ],
    plots,
    element(
      "div.lists",
      {},
      pairs("Config", configRows(store, trial, fields.varying)),
      pairs("Config that all trials share", configRows(store, trial, fields.shared)),
      pairs(attemptsTitle, attempts.map(attemptRow)),
    ),
  ];
}

/** @param {Store} store @param {Trial} trial */
function inBrief({ run, fields }, trial) {
  const { objective, stepTime } = fields.own;
  const last = trial.attempts.at(-1);
  return [
    `${trial.status}${last?.pid ? ` ${addressOf(last)}` : ""}. ${plural(trial.iterations, "step")}`,
    trial.meanStep !== null &&
      ` of ${stepTime.shown(trial)} on average, and ${duration(trial.longestStep)} at the longest`,
    ". ",
    objective.texts(trial).length > 0 &&
      `Latest ${trial.diverged ? "finite " : ""}${run.metric}: ${objective.shown(trial)}. `,
    trial.id === run.objective.best && element("b", {}, "It is the best trial."),
    trial.diverged && element("span.DIVERGED", {}, `It diverged ${trial.diverged.how}.`),
  ];
}

/** @param {Attempt} attempt */
const addressOf = ({ host, pid }) => `on ${host}, pid ${pid}`;

/** @param {Store} store @param {Trial} trial The way back, from a trial to its findings. */
function findingsOn(store, trial) {
  /** @param {Finding} finding */
  const item = (finding) => {
    const goBack = () => {
      store.go(pathOf(store.run, finding, trial)[1].changes);
      showCard(finding);
    };
    return element("li", {}, grade(finding), " ", link(finding.summary, goBack));
  };
  const findings = store.run.findings.filter(({ trials }) => trials.includes(trial.id));
  return findings.length > 0 && element("ul.named-by", {}, findings.map(item));
}

/** @param {Trial} trial @param {Stall} stall */
function stallPart(trial, stall) {
  const attempt = attemptAt(trial, stall.end);
  const when = `for ${duration(stall.end - stall.start)} from ${clock(stall.start)}`;
  const where = attempt?.pid ? ` ${addressOf(attempt)}` : "";
  const whose = stall.heldUpBy ? `Held up by ${stall.heldUpBy}` : "The trial";
  return [
    element("h3", {}, `Stood still ${when}${where}`, stall.outcome && `, ${stall.outcome}`),
    stacks(stall, `${whose}, innermost call last`),
    stall.native.length > 0 && element("pre", {}, stall.native.join("\n")),
  ];
}

/** @param {Crash} crash */
function crashPart({ at, type, message, traceback, times }) {
  const texts = traceback.includes(message) ? [traceback] : [message, traceback];
  const when = times > 1 ? `${plural(times, "time")} up to` : "at";
  return [
    element("h3", {}, `Failed ${when} ${clock(at)} with ${type}`),
    texts.filter(Boolean).map((text) => element("pre", { tabindex: 0 }, text)),
  ];
}

/** @param {string} title @param {Child[][]} rows */
function pairs(title, rows) {
  const items = rows.map(([name, ...value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return rows.length > 0 && element("div", {}, element("h3", {}, title), element("dl", {}, items));
}

/** @param {Store} store @param {Trial} trial @param {Field[]} fields */
function configRows(store, trial, fields) {
  return fields.flatMap((field) =>
    field.texts(trial).map((exact) => {
      const shown = field.shown(trial);
      const narrow = () => narrowBy(store, `${quoted(field.name)}=${quoted(shown)}`);
      return [
        field.name,
        fields === store.fields.shared ? shown : link(shown, narrow, { title: "Filter by it" }),
        shown !== exact && element("span.aside", {}, ` exactly ${exact}`),
      ];
    }),
  );
}

/** @param {Attempt} attempt */
function attemptRow(attempt) {
  const { start, end, pid, reused, outcome } = attempt;
  const actor = `${reused ? "reused" : "new"} actor${pid ? ` ${addressOf(attempt)}` : ""}`;
  return [fromTo(attempt), `${duration(end - start)}, ${actor}, ${outcome}`];
}

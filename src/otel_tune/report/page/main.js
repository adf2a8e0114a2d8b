// Ties the parts of the page together. They share one choice of trials.

import { showTrial } from "./detail.js";
import { byId } from "./dom.js";
import { loadRun, matching } from "./model.js";
import { showProfile } from "./profile.js";
import { showActions, showFindings, showSummary } from "./summary.js";
import { culpritTable, trialTable } from "./tables.js";
import { Timeline } from "./timeline.js";

// With more, a lane each is a long thin staircase, and lanes by node show the pattern.
const MAX_FOR_A_LANE_EACH = 50;

function showRun(run) {
  const [filter, layout] = [byId("filter"), byId("layout")];
  const open = (trial) => showTrial(run, trial);
  const timeline = new Timeline(run, open);
  const listTrials = trialTable(run, open);
  const markChosen = showFindings(run, (finding) => choose(finding === chosen ? null : finding));
  let chosen = null;

  function chosenTrials() {
    const named = new Set(chosen?.trials);
    return named.size ? run.trials.filter((trial) => named.has(trial.id)) : run.trials;
  }

  function refresh() {
    const trials = matching(run, chosenTrials(), filter.value);
    timeline.showTrials(trials, layout.value === "node");
    listTrials(trials);
  }

  function choose(finding) {
    chosen = finding;
    filter.value = "";
    layout.value = bestLayout(chosenTrials());
    markChosen(finding);
    refresh();
    timeline.showStretch(finding?.stretch ?? null);
    if (finding) byId("timeline").scrollIntoView({ block: "nearest" });
  }

  filter.oninput = layout.onchange = refresh;
  byId("reset").onclick = () => choose(null);
  byId("zoom-in").onclick = () => timeline.zoom(0.5);
  byId("zoom-out").onclick = () => timeline.zoom(2);
  offerThemes(() => timeline.repaint());
  showSummary(run);
  showActions(run);
  showProfile(run);
  culpritTable(run);
  choose(null);
  timeline.paint();
}

function bestLayout(trials) {
  const begun = trials.filter((trial) => trial.attemptCount);
  return begun.length > MAX_FOR_A_LANE_EACH ? "node" : "trial";
}

function offerThemes(changed) {
  const { style } = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = changed;
  byId("theme").onclick = () => {
    const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches;
    style.colorScheme = isDark ? "light" : "dark";
    changed();
  };
}

showRun(await loadRun());
document.querySelector("main").ariaBusy = false;

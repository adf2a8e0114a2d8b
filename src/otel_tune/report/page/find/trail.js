// Where the reader is on the path from a finding to a line: each step leads back, and the last
// one on.

import { byId, element, fill, link } from "../kit/dom.js";
import { NO_FINDING, NO_LINE, NO_PROCESS, NO_TRIAL, pathOf } from "../run/path.js";
import { showCard } from "../summary/findings.js";
import { chosenProcess } from "../trial/tree.js";

/** @param {Store} store */
export function showTrail(store) {
  byId("reset").onclick = () => store.go({ ...NO_FINDING, filter: "", lanes: "" });
  store.watch(["finding", "trial", "process", "search", "change"], () => {
    const steps = stepsTaken(store).map((step) => element("li", {}, step));
    const next = nextStep(store);
    const onward = next && link(`Next: ${next.title}`, () => store.go(next.changes));
    const hadFocus = byId("trail").contains(document.activeElement);
    fill(byId("trail"), steps, onward && element("li.next", {}, onward));
    // The step that was pressed is gone, and the keyboard would be left with nowhere.
    if (hadFocus) [...byId("trail").querySelectorAll("button")].at(-1)?.focus();
  });
}

/** @param {Store} store */
function stepsTaken(store) {
  const { finding, trial, state } = store;
  const process = chosenProcess(store);
  const backToFinding = () => {
    if (!finding) return;
    store.go({ ...NO_TRIAL, time: pathOf(store.run, finding)[0].changes.time });
    showCard(finding);
  };
  const steps = [
    finding && link(finding.kind, backToFinding),
    trial && link(`trial ${trial.id}`, () => store.go({ ...NO_PROCESS, at: "lanes-axis" })),
    process && link(process.title, () => store.go({ ...NO_LINE, at: "process" })),
    state.search &&
      link(state.search.split('"')[1] ?? state.search, () =>
        store.go({ change: "", at: "profile" }),
      ),
    state.change && link("the estimate", () => store.go({ at: "estimates" })),
  ].filter(Boolean);
  return steps.length ? [link("The run", () => store.go(NO_FINDING)), ...steps] : [];
}

/** @param {Store} store */
function nextStep({ run, finding, trial, state, shown }) {
  if (!finding || (trial && !finding.trials.includes(trial.id))) return undefined;
  const first = run.trialsById.get(finding.trials[0]);
  const stillShown = first && !shown.includes(first) ? shown[0] : first;
  const path = pathOf(run, finding, trial ?? stillShown);
  return path[path.findLastIndex((step) => state[step.key]) + 1];
}

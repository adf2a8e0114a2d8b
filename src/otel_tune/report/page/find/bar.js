// The filter's box, its syntax, and a sentence on what narrows the trials that are shown.

import { byId, element, fill, link } from "../kit/dom.js";
import { number, plural } from "../kit/format.js";
import { quoted } from "./syntax.js";

const MAX_EXAMPLE_LENGTH = 28;

/** @param {Store} store */
export function showFilter(store) {
  const input = /** @type {HTMLInputElement} */ (byId("filter"));
  input.oninput = () => store.go({ filter: input.value }, "typing");
  // After Enter, or a click elsewhere, the next filter is a step of its own for Back.
  input.onchange = () => store.endGesture();
  // The moment before the first key is time enough to gather what a bare word is sought in.
  input.onfocus = () => {
    for (const trial of store.run.trials) store.fields.searchText(trial);
  };
  showSyntax(store);
  store.watch(["filter", "finding", "trial"], () => {
    const { state, filtered } = store;
    if (input.value !== state.filter) input.value = state.filter;
    input.ariaInvalid = String(Boolean(filtered.problem));
    fill(
      byId("shown"),
      `${number(store.shown.length)} of ${plural(store.run.trials.length, "trial")}`,
    );
    fill(
      byId("remarks"),
      filtered.problem && element("span.problem", {}, `${filtered.problem} No filter applies. `),
      filtered.remark && `${filtered.remark} `,
      bothApply(store),
      state.finding && !store.finding && `This report has no finding “${state.finding}”. `,
      state.trial && !store.trial && `This report has no trial “${state.trial}”. `,
    );
  });
}

/** @param {Store} store @param {string} term It is added to what the filter has. */
export function narrowBy(store, term) {
  const kept = store.filtered.problem ? "" : store.state.filter;
  if (!` ${kept} `.includes(` ${term} `)) store.go({ filter: `${kept} ${term}`.trim() });
}

/** @param {Store} store @returns {Child} */
function bothApply(store) {
  const { finding, filtered, state } = store;
  if (!finding?.trials.length || !state.filter.trim() || filtered.problem) return null;
  return [
    `Both apply: the filter keeps ${plural(filtered.trials.length, "trial")}, `,
    `and the finding names ${number(finding.trials.length)}. `,
    link("Clear the filter", () => store.go({ filter: "" })),
    " ",
  ];
}

/** @param {Store} store The examples use this run's own config where they can. */
function showSyntax({ fields, run }) {
  const [trial] = run.trials;
  const own = fields.varying
    .filter((field) => field.texts(trial).length)
    .map((field) => `${quoted(field.name)}=${quoted(field.shown(trial))}`)
    .find((term) => term.length <= MAX_EXAMPLE_LENGTH);
  const examples = [
    [own ?? "optimizer=adam", "exactly"],
    ["lr<0.01", "also <= > >="],
    ["layers=2..4", "a range"],
    ["status=error,paused", "either"],
    ["-node=gpu-1", "not"],
    ["message~memory", "contains"],
    ["error=*", "any"],
    ["duration>5min", "a time"],
    ["is=diverged", "or stalled, or best"],
    ["resnet", "a word anywhere"],
  ];
  const names = [...Object.values(fields.own), ...fields.phases].map((field) => field.name);
  fill(
    byId("syntax"),
    element(
      "ul.legend",
      {},
      examples.map(([term, use]) => element("li", {}, element("kbd", {}, term), ` ${use}`)),
    ),
    element(
      "p",
      {},
      'Every term must hold. Quote "a value with spaces". ',
      `A name is a config key, or one of ${names.join(", ")}.`,
    ),
  );
}

// Which settings make trials slow or fail, among the trials that are shown.

import { narrowBy } from "../find/bar.js";
import { byId, element, fill, link } from "../kit/dom.js";
import { measure, number, percent, plural } from "../kit/format.js";
import { largest, smallest, sum } from "../kit/numbers.js";
import { numberColumn, Table, timeColumn } from "../kit/table.js";
import { effectsIn, medianStep, TROUBLES } from "./effects.js";
import { settingOf, split, termOf } from "./groups.js";

/** @import { Setting } from "./groups.js" */
/** @typedef {{term: string, trials: Trial[], byPace: Trial[]}} Row */

const MAX_EFFECTS = 6;

/** @param {Store} store */
export function showSettings(store) {
  const { run, fields } = store;
  if (!fields.varying.length) return;
  const settings = fields.varying.map((field) => settingOf(field, run.trials));
  const allByPace = run.trials
    .filter((trial) => trial.pace !== null)
    .sort((a, b) => Number(a.pace) - Number(b.pace));
  const select = /** @type {HTMLSelectElement} */ (byId("setting"));
  fill(
    select,
    fields.varying.map(({ name }) => element("option", {}, name)),
  );
  select.onchange = () => store.go({ setting: fields.varying[select.selectedIndex].name });
  const table = new Table(columnsOf(store), "", Infinity);
  const unlisted = element("span", {});
  const steps = run.comparesFirstSteps
    ? "Only first steps are compared, since most trials took no other. "
    : "First steps are left out, since they warm up. ";
  byId("settings").append(
    table.element,
    element("p.aside", {}, allByPace.length > 0 && steps, unlisted),
  );
  byId("settings").hidden = false;

  function draw() {
    const started = store.shown.filter((trial) => trial.attemptCount);
    const byPace = allByPace.filter((trial) => store.isShown(trial));
    const effects = effectsIn(settings, started, byPace);
    fill(byId("effects"), effectsPart(store, effects, started.length));

    const named = settings.find(({ field }) => field.name === store.state.setting);
    const setting = named ?? effects[0]?.setting ?? settings[0];
    select.selectedIndex = settings.indexOf(setting);
    const rows = rowsOf(setting, started, byPace);
    table.show(rows);
    const others = started.length - sum(rows.map(({ trials }) => trials.length));
    fill(
      unlisted,
      others > 0 && `In no row: ${plural(others, "trial")} with a rarer value, or none.`,
    );
  }
  store.watch(["filter", "finding", "setting"], draw, "settings");
}

/** @param {Store} store @param {string} term */
const termLink = (store, term) =>
  link(term, () => narrowBy(store, term), { title: "Filter by it" });

/** @param {Store} store @param {import("./effects.js").Effect[]} effects @param {number} count */
function effectsPart(store, effects, count) {
  const among = `Among ${plural(count, "started trial")}`;
  if (!effects.length) {
    return element("p", {}, `${among}, no setting taken alone stands out beyond chance.`);
  }
  const items = effects
    .slice(0, MAX_EFFECTS)
    .map(({ setting, group, says }) =>
      element("li", {}, "With ", termLink(store, termOf(setting, group)), `, ${says}.`),
    );
  const more = effects.length - items.length;
  return [
    element("ul", {}, items),
    element(
      "p.aside",
      {},
      `${among}, these stand out beyond chance${more ? `, as do ${number(more)} more` : ""}. `,
      "Each key is taken alone, so one that a searcher ties to the real cause stands out too.",
    ),
  ];
}

/** @param {Setting} setting @param {Trial[]} started @param {Trial[]} byPace @returns {Row[]} */
function rowsOf(setting, started, byPace) {
  const paces = split(setting, byPace);
  return split(setting, started)
    .map((trials, group) => ({ term: termOf(setting, group), trials, byPace: paces[group] }))
    .filter(({ trials }) => trials.length);
}

/** @param {Store} store @returns {import("../kit/table.js").Column<Row>[]} */
function columnsOf(store) {
  const { run } = store;
  const troubles = TROUBLES.filter(({ happened }) => run.trials.some(happened));
  return [
    { title: "value", value: (row) => row.term, cell: (row) => termLink(store, row.term) },
    numberColumn("trials", (row) => row.trials.length, number),
    timeColumn("median step", (row) => (row.byPace.length ? medianStep(row.byPace) : null)),
    timeColumn("total duration", (row) => sum(row.trials.map((trial) => trial.held))),
    ...(run.objective.mode ? [bestColumn(run)] : []),
    ...troubles.map(({ name, happened }) =>
      numberColumn(
        name,
        (/** @type {Row} */ { trials }) => trials.filter(happened).length / trials.length,
        percent,
      ),
    ),
  ];
}

/** @param {Run} run */
function bestColumn({ metric, objective }) {
  /** @param {Row} row */
  const best = ({ trials }) => {
    const values = trials.flatMap((trial) => (trial.diverged ? [] : (trial.objective ?? [])));
    return values.length ? (objective.mode === "max" ? largest : smallest)(values) : null;
  };
  return numberColumn(`best ${metric}`, best, measure);
}

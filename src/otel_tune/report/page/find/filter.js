// Which trials a filter keeps: those for which every term holds.

import { duration } from "../kit/format.js";
import { MARKS, numberIn } from "./fields.js";
import { FilterError, parseTerms } from "./syntax.js";

/** @import { Fields } from "./fields.js" */
/** @import { Term } from "./syntax.js" */
/** @typedef {(trial: Trial) => boolean} Test */

const MAX_NAMES_LISTED = 12;
/** @type {Record<string, number>} */
const UNITS = { "": 1, ms: 0.001, s: 1, m: 60, min: 60, h: 3600, d: 86400 };
/** @type {Record<string, (order: number) => boolean>} */
const COMPARISONS = {
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

/**
 * A filter with a mistake keeps every trial, and `problem` says what is wrong.
 * @param {Fields} fields
 * @param {Trial[]} trials
 * @param {string} text
 * @returns {{trials: Trial[], problem?: string, remark?: string}}
 */
export function applyFilter(fields, trials, text) {
  try {
    const terms = parseTerms(text);
    const tests = terms.map((term) => testOf(fields, term));
    const kept = trials.filter((trial) => tests.every((test) => test(trial)));
    return { trials: kept, remark: ambiguity(fields, terms) };
  } catch (error) {
    if (error instanceof FilterError) return { trials, problem: error.message };
    throw error;
  }
}

/** @param {Fields} fields @param {Term} term @returns {Test} */
function testOf(fields, term) {
  const holds = term.operator ? fieldTest(fields, term) : wordTest(fields, term.name);
  return (trial) => holds(trial) !== term.isNegated;
}

/** @param {Fields} fields @param {string} typed @returns {Test} */
function wordTest(fields, typed) {
  const word = typed.toLowerCase();
  /** @param {string} text */
  const hasWord = (text) => text.toLowerCase().includes(word);
  if (fields.run.sharedConfig.flat().some(hasWord)) return () => true;
  const hasKey = fields.varying.filter(({ name }) => hasWord(name)).map(presence);
  // A number may be typed as the page has rounded it.
  const numeric = Number.isNaN(numberIn(word)) ? [] : [...fields.varying, ...fields.shared];
  const others = [...hasKey, ...numeric.map((field) => equality(field, word))];
  return (trial) => fields.searchText(trial).includes(word) || others.some((test) => test(trial));
}

/** @param {Fields} fields @param {Term} term @returns {Test} */
function fieldTest(fields, { name, operator, values }) {
  const field = fields.named(name);
  if (!field) throw new FilterError(unknownName(fields, name));
  const tests = values.map(({ text, isQuoted }) => {
    if (operator === "~") return textTest(field, text, (own, wanted) => own.includes(wanted));
    if (operator !== "=") return comparison(field, operator, text);
    if (!isQuoted && text === "*") return presence(field);
    if (!isQuoted && text.includes("..") && field.kind !== "text") return range(field, text);
    if (field === fields.own.status) checkAmong(field, text, fields.run.statuses);
    if (field === fields.own.marks) checkAmong(field, text, Object.keys(MARKS));
    return equality(field, text);
  });
  return (trial) => tests.some((test) => test(trial));
}

/** @param {Field} field @returns {Test} */
const presence = (field) => (trial) => field.texts(trial).length > 0;

/**
 * @param {Field} field
 * @param {string} typed
 * @param {(own: string, wanted: string) => boolean} matches
 * @returns {Test}
 */
function textTest(field, typed, matches) {
  const wanted = typed.toLowerCase();
  return (trial) => field.texts(trial).some((own) => matches(own.toLowerCase(), wanted));
}

/** @param {Field} field @param {string} text @returns {Test} */
function equality(field, text) {
  // A seed can have more digits than a float holds, so two of them may be one number here.
  const isTooLong = /^-?\d{16,}$/.test(text);
  if (
    field.kind === "text" ||
    (field.kind === "mixed" && Number.isNaN(numberIn(text))) ||
    isTooLong
  ) {
    return textTest(field, text, (own, wanted) => own === wanted);
  }
  const wanted = amountIn(field, text);
  if (field.kind === "duration") {
    return (trial) => duration(field.number(trial)) === duration(wanted);
  }
  return (trial) => order(field, trial, wanted) === 0;
}

/** @param {Field} field @param {string} operator @param {string} text @returns {Test} */
function comparison(field, operator, text) {
  if (field.kind === "text") {
    throw new FilterError(`“${field.name}” holds no numbers, so it can't take ${operator}.`);
  }
  const [wanted, holds] = [amountIn(field, text), COMPARISONS[operator]];
  return (trial) => holds(order(field, trial, wanted));
}

/** @param {Field} field @param {string} text @returns {Test} */
function range(field, text) {
  const ends = text.split("..");
  if (ends.length !== 2 || ends.includes("")) {
    throw new FilterError(`“${text}” is not a range. A range has two ends, as in 1..5.`);
  }
  const [low, high] = ends.map((end) => amountIn(field, end));
  if (low > high) throw new FilterError(`The range ${text} is empty. Put its lower end first.`);
  return (trial) => order(field, trial, low) >= 0 && order(field, trial, high) <= 0;
}

/**
 * Below, at or above zero. A number is equal to what the page rounds it to. NaN if there is none.
 * @param {Field} field
 * @param {Trial} trial
 * @param {number} wanted
 */
function order(field, trial, wanted) {
  const value = field.number(trial);
  // Rounding is slow, so it is tried only where it could matter.
  const isClose = field.kind !== "duration" && Math.abs(value - wanted) < Math.abs(wanted) / 1000;
  return isClose && numberIn(field.shown(trial)) === wanted ? 0 : value - wanted;
}

/** @param {Field} field @param {string} text */
function amountIn(field, text) {
  const isTime = field.kind === "duration";
  const [, digits = text, unit = ""] = (isTime && /^(.*?) *(ms|s|min|m|h|d)$/.exec(text)) || [];
  const amount = numberIn(digits) * UNITS[unit];
  if (!Number.isNaN(amount)) return amount;
  const wanted = isTime ? "a time such as 90s, 5min or 2h" : "a number";
  throw new FilterError(`“${field.name}” needs ${wanted}, and “${text}” is not one.`);
}

/** @param {Field} field @param {string} text @param {string[]} values */
function checkAmong({ name }, text, values) {
  if (values.some((value) => value.toLowerCase() === text.toLowerCase())) return;
  throw new FilterError(`“${name}” can't be “${text}”, only ${values.join(", ")}.`);
}

/** @param {Fields} fields @param {string} name */
function unknownName(fields, name) {
  const [config, typed] = [[...fields.varying, ...fields.shared], name.toLowerCase()];
  const alike = fields.all.filter((field) => field.name.toLowerCase().includes(typed));
  const names = (alike.length ? alike : config).map((field) => field.name);
  const listed = names.slice(0, MAX_NAMES_LISTED).join(", ");
  const more = names.length > MAX_NAMES_LISTED ? " and more" : "";
  const hint = alike.length ? `Did you mean ${listed}?` : `The config has ${listed}${more}.`;
  return `No field or config key on this page is named “${name}”. ${listed && hint}`.trim();
}

/** @param {Fields} fields @param {Term[]} terms */
function ambiguity(fields, terms) {
  const { name } =
    terms.find(
      (term) => term.operator && fields.all.some((field) => field.name === `config.${term.name}`),
    ) ?? {};
  return name && `“${name}” is what the trial did. For its config's key, write config.${name}.`;
}

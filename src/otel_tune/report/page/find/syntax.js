// The filter's text, to terms and back. What a term means is in filter.js.

export const MAX_FILTER_LENGTH = 2000;

const OPERATORS = ["=", "==", "!=", "<", "<=", ">", ">=", "~"];
const NAME = String.raw`(?<name>(?:"[^"]*"|[^\s"=!<>~])*)`;
const OPERATOR = String.raw`(?:(?<tight>[=!<>~]+)|\s+(?<spaced>[=!<>~]+)\s*)`;
// A duration may be typed as the page shows it, with a space before its unit.
const VALUE = String.raw`(?<value>(?:"[^"]*"|\d +(?:ms|s|min|h)(?=$|[\s,]|\.\.)|[^\s"])*)`;
const TERM = new RegExp(String.raw`(?<not>-(?=\S))?${NAME}(?:${OPERATOR}${VALUE})?`, "g");

/** Its message says what is wrong with a filter, to the one who typed it. */
export class FilterError extends Error {}

/**
 * @typedef {object} Term
 * @property {boolean} isNegated
 * @property {string} name For a bare word, the word.
 * @property {string} operator Empty for a bare word. `!=` is a negated `=`.
 * @property {{text: string, isQuoted: boolean}[]} values Any of them may hold.
 */

/** @param {string} text @returns {Term[]} */
export function parseTerms(text) {
  if (text.length > MAX_FILTER_LENGTH) {
    throw new FilterError(`A filter may have at most ${MAX_FILTER_LENGTH} characters.`);
  }
  if (text.split('"').length % 2 === 0) throw new FilterError("A quotation mark is not closed.");
  return [...text.matchAll(TERM)].filter(([whole]) => whole).map(termFrom);
}

/** @param {RegExpExecArray} match @returns {Term} */
function termFrom(match) {
  const { not, name, tight, spaced, value = "" } = match.groups ?? {};
  const operator = tight ?? spaced ?? "";
  const values = (value.match(/(?:"[^"]*"|[^,"])+/g) ?? []).map((each) => ({
    text: unquoted(each),
    isQuoted: each.includes('"'),
  }));
  if (operator && !OPERATORS.includes(operator)) {
    const hint = "Use = != < <= > >= or ~, and put - before a term to negate it.";
    throw new FilterError(`“${operator}” is not an operator. ${hint}`);
  }
  if (operator && !name) throw new FilterError(`“${operator}” needs a name before it.`);
  if (operator && !values.length) throw new FilterError(`“${name}${operator}” needs a value.`);
  if (/[<>]/.test(operator) && values.length > 1) {
    throw new FilterError(`“${name}${operator}” takes one number, with no comma in it.`);
  }
  if (!operator && /^(and|or)$/i.test(name)) {
    const hint = "Every term must hold, and a comma separates values of which any may.";
    throw new FilterError(`There is no “${name}”. ${hint} To seek the word, quote it.`);
  }
  return {
    isNegated: Boolean(not) !== (operator === "!="),
    name: unquoted(name),
    operator: operator === "!=" || operator === "==" ? "=" : operator,
    values,
  };
}

/** @param {string} text Within quotation marks, two stand for one. */
const unquoted = (text) =>
  text.replace(/"((?:[^"]|"")*)"/g, (_, inside) => inside.replaceAll('""', '"'));

/** @param {string} text A name or a value, as it must be typed. */
export const quoted = (text) =>
  /^$|[\s",=!<>~*]|\.\./.test(text) ? `"${text.replaceAll('"', '""')}"` : text;

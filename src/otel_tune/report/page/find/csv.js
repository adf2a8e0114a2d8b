// Trials as a file for a spreadsheet or a data frame: values in full, and times in seconds.

import { element } from "../kit/dom.js";
import { numberIn } from "./fields.js";

// A spreadsheet runs a cell that begins with one of these, even in quotation marks.
const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/;
// Without it Excel does not take the file for UTF-8.
const BYTE_ORDER_MARK = "\ufeff";

/** @param {string} name @param {Field[]} fields @param {Trial[]} trials */
export function downloadCsv(name, fields, trials) {
  const header = fields.map((field) => field.name + (field.kind === "duration" ? "_seconds" : ""));
  const rows = trials.map((trial) => fields.map((field) => cell(field, trial)));
  const lines = [header.map(textCell), ...rows].map((row) => `${row.join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv" }));
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** @param {Field} field @param {Trial} trial */
function cell(field, trial) {
  const text = [...new Set(field.texts(trial))].join("\n");
  const isNumber = field.kind !== "text" && !Number.isNaN(numberIn(text));
  return isNumber || !text ? text : textCell(text);
}

/** @param {string} text */
const textCell = (text) => `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;

// A table that sorts by any column, and grows on request so that thousands of rows cost nothing.

import { element, fill } from "./dom.js";
import { duration, number } from "./format.js";

// More rows than this take seconds to lay out.
const MAX_ROWS = 1600;
const COLLATOR = new Intl.Collator("en", { numeric: true });

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [name] For the order, if the title is not.
 * @property {"text" | "number" | "long"} [kind]
 * @property {(row: Row) => number | string | null} value To sort by.
 * @property {(row: Row) => Child} [cell] To show in place of the value.
 */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | null} value
 * @param {(value: number) => string} show
 * @returns {Column<Row>}
 */
export function numberColumn(title, value, show) {
  /** @param {Row} row */
  const cell = (row) => {
    const found = value(row);
    return found === null ? "–" : show(found);
  };
  return { title, kind: "number", value, cell };
}

/** @template Row @param {string} title @param {(row: Row) => number | null} value */
export const timeColumn = (title, value) => numberColumn(title, value, duration);

/** @template Row */
export class Table {
  /** @type {Row[]} In the order that is shown. */
  rows = [];
  /** @type {Row[]} */
  #given = [];
  #columns;
  #firstOrder;
  #order;
  #most;
  #headers;
  #body = element("tbody", {});
  #more = element("button.more", { type: "button", click: () => this.#showMore() });
  #count = element("span.aside", {});

  /**
   * @param {Column<Row>[]} columns
   * @param {string} order A column's name, after a `-` for descending. Empty for the given order.
   * @param {number} rowsAtFirst
   */
  constructor(columns, order, rowsAtFirst) {
    this.#columns = columns;
    this.#firstOrder = this.#order = order;
    this.#most = rowsAtFirst;
    /** @type {(order: string) => void} Replace it to keep the order elsewhere. */
    this.onSort = (order) => this.show(this.#given, order);
    this.#headers = columns.map((column) => {
      const click = () => this.onSort(this.#nextOrder(column));
      const button = element("button.plain", { type: "button", click }, column.title);
      return element(`th.${column.kind ?? "text"}`, { scope: "col" }, button);
    });
    const head = element("thead", {}, element("tr", {}, this.#headers));
    this.element = element(
      "div",
      {},
      element("div.table", {}, element("table", {}, head, this.#body)),
      element("p", {}, this.#more, this.#count),
    );
  }

  /** @param {Row[]} rows @param {string} [order] An unknown one gives the first order. */
  show(rows, order = this.#order) {
    this.#order = this.#columnOf(order) ? order : this.#firstOrder;
    const [column, isDescending] = [this.#columnOf(this.#order), this.#order.startsWith("-")];
    this.#given = rows;
    this.rows = column ? sorted(rows, column, isDescending) : rows;
    const direction = isDescending ? "descending" : "ascending";
    this.#columns.forEach((each, i) => {
      this.#headers[i].ariaSort = each === column ? direction : null;
    });
    this.#render();
  }

  /** @param {string} order */
  #columnOf(order) {
    return this.#columns.find((column) => [nameOf(column), `-${nameOf(column)}`].includes(order));
  }

  /** @param {Column<Row>} column */
  #nextOrder(column) {
    const isSorted = column === this.#columnOf(this.#order);
    const descends = isSorted ? !this.#order.startsWith("-") : column.kind === "number";
    return `${descends ? "-" : ""}${nameOf(column)}`;
  }

  #showMore() {
    this.#most = Math.min(MAX_ROWS, this.#most * 4);
    this.#render();
  }

  #render() {
    const shown = this.rows.slice(0, this.#most);
    /** @param {Row} row */
    const cells = (row) =>
      this.#columns.map(({ kind = "text", cell, value }) =>
        element(`td.${kind}`, {}, cell ? cell(row) : String(value(row) ?? "")),
      );
    fill(
      this.#body,
      shown.map((row) => element("tr", {}, cells(row))),
    );
    const isCut = shown.length < this.rows.length;
    fill(this.#more, "Show more").hidden = !isCut || this.#most === MAX_ROWS;
    fill(this.#count, isCut && `${number(shown.length)} of ${number(this.rows.length)} rows`);
  }
}

/** @param {{title: string, name?: string}} column */
const nameOf = ({ name, title }) => name ?? title;

/**
 * Numbers come before text, and rows without a value last, whichever the direction.
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>} column
 * @param {boolean} isDescending
 */
function sorted(rows, column, isDescending) {
  const sign = isDescending ? -1 : 1;
  const keyed = rows.map((row) => ({ row, key: column.value(row) }));
  const numbers = keyed.filter(({ key }) => typeof key === "number");
  const texts = keyed.filter(({ key }) => typeof key === "string");
  numbers.sort((a, b) => sign * (Number(a.key) - Number(b.key)));
  texts.sort((a, b) => (a.key === b.key ? 0 : sign * COLLATOR.compare(`${a.key}`, `${b.key}`)));
  return [...numbers, ...texts, ...keyed.filter(({ key }) => key === null)].map(({ row }) => row);
}

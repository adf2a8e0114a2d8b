// Paper can't unfold or scroll, so the page is rearranged for it, and put back afterwards.

/** @returns {() => void} What undoes it. */
export function prepareForPaper() {
  const folded = [...document.querySelectorAll("section details:not([open])")];
  for (const details of folded) details.setAttribute("open", "");
  const tables = [...document.querySelectorAll("table")];
  const replaced = tables.map((table) => ({ table, slices: slicesOf(table) }));
  for (const { table, slices } of replaced) {
    table.after(...slices);
    table.hidden = slices.length > 0;
  }
  return () => {
    for (const details of folded) details.removeAttribute("open");
    for (const { table, slices } of replaced) {
      for (const slice of slices) slice.remove();
      table.hidden = false;
    }
  };
}

/**
 * A table that is too wide, as several that fit. Each begins with its first column.
 * @param {HTMLTableElement} table
 */
function slicesOf(table) {
  const room = table.parentElement?.clientWidth ?? 0;
  if (table.offsetWidth <= room) return [];
  const [first, ...widths] = [...table.rows[0].cells].map((cell) => cell.offsetWidth);
  let [slice, used] = [0, first];
  const sliceOfColumn = widths.map((width) => {
    if (used > first && used + width > room) [slice, used] = [slice + 1, first];
    used += width;
    return slice;
  });
  return [...new Set(sliceOfColumn)].map((kept) => {
    const copy = /** @type {HTMLTableElement} */ (table.cloneNode(true));
    for (const row of copy.rows) {
      const others = [...row.cells].slice(1).filter((_, i) => sliceOfColumn[i] !== kept);
      for (const cell of others) cell.remove();
    }
    return copy;
  });
}

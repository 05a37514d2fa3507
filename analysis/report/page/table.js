// A table that sorts by any column, and shows more rows on request.

import { button, controls, element } from "./dom.js";
import { count } from "./format.js";

const FIRST_ROWS = 12;
const MORE_ROWS = 200;
const collator = new Intl.Collator("en", { numeric: true });

export const numberColumn = (title, show, key = title) => ({
  title,
  value: (row) => row[key],
  show,
});

// A column has a `title`, the `value` of a row to sort by, and may have `show`, which turns the
// value and the row into text or an element, and a `style`. Numbers sort largest first.
// `sortedBy` is the title by which the rows are in that order already.
export function table(label, columns, givenRows, { sortedBy, isMarked }) {
  const rows = [...givenRows];
  let shown = FIRST_ROWS;
  const body = element("tbody", {});
  const rowCount = element("span", { class: "note" });
  const more = button("Show more", () => {
    shown = shown < rows.length ? shown + MORE_ROWS : FIRST_ROWS;
    fill();
  });

  function cell(column, row, index) {
    const value = column.value?.(row);
    const content =
      column.value && value === undefined ? "–" : (column.show?.(value, row) ?? value);
    const marked = index === 0 && isMarked(row) ? " marked" : "";
    return element("td", { class: `${column.style ?? ""}${marked}` }, content);
  }

  function fill() {
    // The first few marked rows stay in view, whatever the order.
    const pinned = rows.slice(shown).filter(isMarked).slice(0, FIRST_ROWS);
    const visible = [...rows.slice(0, shown), ...pinned];
    body.replaceChildren(
      ...visible.map((row) => element("tr", {}, ...columns.map((c, i) => cell(c, row, i)))),
    );
    rowCount.textContent = `${count(visible.length)} of ${count(rows.length)} rows`;
    more.textContent = shown < rows.length ? "Show more" : "Show fewer";
  }

  function sort(column, header) {
    const isText = rows.some((row) => typeof column.value(row) === "string");
    const before = header.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : isText;
    const compare = isText ? collator.compare : (a, b) => (a ?? -1) - (b ?? -1);
    rows.sort((a, b) => (ascending ? 1 : -1) * compare(column.value(a), column.value(b)));
    for (const other of headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    fill();
  }

  const headers = columns.map((column) => {
    const header = element("th", { scope: "col", class: column.style ?? "" });
    header.append(column.value ? button(column.title, () => sort(column, header)) : column.title);
    if (column.title === sortedBy) header.setAttribute("aria-sort", "descending");
    return header;
  });
  fill();
  const head = element("thead", {}, element("tr", {}, ...headers));
  return [
    element("div", { class: "table" }, element("table", { "aria-label": label }, head, body)),
    ...(rows.length > FIRST_ROWS ? [controls(more, rowCount)] : []),
  ];
}

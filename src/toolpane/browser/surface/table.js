import { amountsIn, cellText, cellWriter, folded, sortedPlaces } from "./cells.js";
import { box, fill, htmlNode, setAttributes, smallButton, textOrHide } from "./dom.js";
import { asList, asText, clamp, isBlank, isRecord, member } from "./values.js";

/** @import {Draw} from "./model.js" */

// The browser stalls on laying out more rows than this at once.
const MAX_PAGE_SIZE = 500;

/** A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. @param {any} cell */
function csvCell(cell) {
  const text = cellText(cell);
  const formula = typeof cell !== "number" && /^[\t\r\n]|^\s*[-=+@＝＋－＠]/.test(text) && !/^-\d+(\.\d+)?$/.test(text);
  return `"${formula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

/** Excel reads UTF-8 only after a byte order mark. @param {any[][]} rows */
const csvText = (rows) => `\uFEFF${rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("")}`;

/** A host whose sandbox forbids downloads can cancel the event and save the file itself. @param {Element} source @param {string} name @param {string} text */
function download(source, name, text) {
  const options = { bubbles: true, composed: true, cancelable: true, detail: { name, text } };
  if (!source.dispatchEvent(new CustomEvent("download", options))) return;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  htmlNode("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {any[]} records @param {{key: string, header: string, format?: any, currency?: any}[]} columns @param {string} title @param {number} size */
export function dataTable(records, columns, title, size) {
  const all = records.map((record) => columns.map(({ key }) => member(record, key)));
  const writers = columns.map(cellWriter);
  /** @param {number} column */
  const cellsOf = (column) => all.map((row) => row[column]);
  const classes = columns.map((_, at) => {
    const amounts = amountsIn(cellsOf(at).filter((cell) => !isBlank(cell)));
    return amounts.every(Boolean) && "numeric";
  });
  /** What the filter searches: each row, raw and as shown. @type {Map<any[], string> | undefined} */
  let index;
  let [sorted, rows, page] = [all, all, 0];

  const heads = columns.map(({ header }, at) =>
    htmlNode(
      "th",
      { scope: "col", class: classes[at] },
      smallButton(header, () => sort(at), { class: false }),
    ),
  );
  const body = htmlNode("tbody");
  const filter = htmlNode("input", { type: "search", class: "input", placeholder: "Filter", "aria-label": "Filter" });
  const count = htmlNode("span", { class: "note", role: "status" });
  const previous = smallButton("Previous", () => turn(page - 1));
  const next = smallButton("Next", () => turn(page + 1));
  const save = smallButton("Export CSV", () =>
    download(save, `${title || "table"}.csv`, csvText([columns.map(({ header }) => header), ...rows])),
  );

  /** @param {number} to */
  function turn(to) {
    if (to < 0 || (to && to * size >= rows.length)) return;
    page = to;
    const [start, end] = [page * size, Math.min((page + 1) * size, rows.length)];
    /** @param {any[]} row */
    const cells = (row) =>
      row.map((cell, at) => htmlNode("td", { class: classes[at] }, box("cell", writers[at](cell))));
    fill(
      body,
      rows.slice(start, end).map((row) => fill(htmlNode("tr"), cells(row))),
    );
    const [first, last, total] = [start + 1, end, rows.length].map((number) => number.toLocaleString());
    count.textContent = rows.length ? `${first}–${last} of ${total}` : "No rows match the filter.";
    previous.hidden = next.hidden = rows.length <= size;
    // A button that is truly disabled would drop the focus.
    previous.ariaDisabled = `${!page}`;
    next.ariaDisabled = `${end === rows.length}`;
  }
  function narrow() {
    const wanted = folded(filter.value.trim());
    index ??= new Map(
      all.map((row) => [row, folded([...row.map(cellText), ...row.map((cell, at) => writers[at](cell))].join("\n"))]),
    );
    rows = sorted.filter((row) => index?.get(row)?.includes(wanted));
    turn(0);
  }
  /** @param {number} column */
  function sort(column) {
    const descending = heads[column].ariaSort === "ascending";
    for (const head of heads) head.ariaSort = null;
    heads[column].ariaSort = descending ? "descending" : "ascending";
    sorted = sortedPlaces(cellsOf(column), descending ? -1 : 1).map((at) => all[at]);
    narrow();
  }

  filter.oninput = narrow;
  turn(0);
  const head = htmlNode("thead", {}, fill(htmlNode("tr"), heads));
  const table = setAttributes(htmlNode("table", { class: "data-table" }, head, body), { "aria-label": title || false });
  return { tools: [filter, save], content: [box("scroller", table), box("toolbar", count, previous, next)] };
}

/** @type {Draw} */
export function drawDataTable(part) {
  const node = box("records");
  function update() {
    const records = asList(part.value("data")).filter(isRecord);
    const columns = asList(part.value("columns"))
      .map((column) => (isRecord(column) ? column : { key: column }))
      .map(({ key, header, ...rest }) => ({ ...rest, key: asText(key), header: asText(header) || asText(key) }));
    node.hidden = !records.length || !columns.length;
    if (node.hidden) return node.replaceChildren();
    const title = htmlNode("h2");
    textOrHide(title, part.text("title"));
    const size = clamp(Math.floor(part.number("pageSize") ?? 10), 1, MAX_PAGE_SIZE);
    const { tools, content } = dataTable(records, columns, part.text("title"), size);
    node.replaceChildren(box("toolbar", title, ...tools), ...content);
  }
  return { node, update };
}

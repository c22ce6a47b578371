import { box, fill, htmlNode, setAttributes, smallButton, textOrHide } from "./dom.js";
import { asList, asText, clamp, isBlank, isRecord, member } from "./values.js";

/** @import {Draw} from "./model.js" */

// The browser stalls on laying out more rows than this at once.
const MAX_PAGE_SIZE = 500;
const AMOUNT = /^([-+−]?)\p{Sc}? ?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?) ?[%\p{Sc}]?$/u;
const DATE = /^\d{4}-\d\d-\d\d|^(\d\d? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? (\d\d?,? )?\d{4}/i;
const { compare: compareText } = new Intl.Collator(undefined, { numeric: true });

/** @param {any} cell */
export const cellText = (cell) => (Array.isArray(cell) ? cell.map(asText).join(", ") : asText(cell));

/** The number in `-7.5`, `"$1,200"` or `"45%"`, else NaN. @param {any} cell */
export function cellNumber(cell) {
  if (typeof cell === "number") return cell;
  const match = typeof cell === "string" && AMOUNT.exec(cell.trim());
  return match ? Number(match[2].replaceAll(",", "")) * (/[-−]/.test(match[1]) ? -1 : 1) : NaN;
}

/** @param {any} cell */
function sortKey(cell) {
  const text = cellText(cell);
  const number = DATE.test(text) ? Date.parse(text) : cellNumber(cell);
  return Number.isNaN(number) ? text : number;
}

/** Numbers and dates by value, then text. Empty cells are last either way. @param {any[][]} rows @param {number} column @param {number} sign */
function sortRows(rows, column, sign) {
  const keyed = rows.filter((row) => !isBlank(row[column])).map((row) => ({ row, key: sortKey(row[column]) }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (typeof a === "number") return sign * (typeof b === "number" ? a - b : -1);
    return sign * (typeof b === "number" ? 1 : compareText(a, b));
  });
  return [...keyed.map(({ row }) => row), ...rows.filter((row) => isBlank(row[column]))];
}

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

/** @param {any[]} records @param {{key: string, header: string}[]} columns @param {string} title @param {number} size */
export function dataTable(records, columns, title, size) {
  const all = records.map((record) => columns.map(({ key }) => member(record, key)));
  const classes = columns.map(
    (_, at) => all.every((row) => isBlank(row[at]) || !Number.isNaN(cellNumber(row[at]))) && "numeric",
  );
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
    page = to;
    const [start, end] = [page * size, Math.min((page + 1) * size, rows.length)];
    /** @param {any[]} row */
    const cells = (row) => row.map((cell, at) => htmlNode("td", { class: classes[at] }, box("cell", cellText(cell))));
    fill(
      body,
      rows.slice(start, end).map((row) => fill(htmlNode("tr"), cells(row))),
    );
    const [first, last, total] = [start + 1, end, rows.length].map((number) => number.toLocaleString());
    count.textContent = rows.length ? `${first}–${last} of ${total}` : "No rows match the filter.";
    previous.hidden = next.hidden = rows.length <= size;
    previous.disabled = !page;
    next.disabled = end === rows.length;
  }
  function narrow() {
    const wanted = filter.value.trim().toLowerCase();
    rows = wanted ? sorted.filter((row) => row.map(cellText).join("\n").toLowerCase().includes(wanted)) : sorted;
    turn(0);
  }
  /** @param {number} column */
  function sort(column) {
    const descending = heads[column].ariaSort === "ascending";
    for (const head of heads) head.ariaSort = null;
    heads[column].ariaSort = descending ? "descending" : "ascending";
    sorted = sortRows(all, column, descending ? -1 : 1);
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
      .map(({ key, header }) => ({ key: asText(key), header: asText(header) || asText(key) }));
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

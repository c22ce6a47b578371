import { asText, isBlank } from "./values.js";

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
export function sortRows(rows, column, sign) {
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
export const csvText = (rows) => `\uFEFF${rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("")}`;

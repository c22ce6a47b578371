// How the cells of a column are read: as text to show, and as values to sort and chart by.
import { compareNumerals, isNumeral, plainNumeral } from "./numbers.js";
import { asText, isBlank } from "./values.js";

/** @typedef {{number: string, unit?: string}} Quantity */

// A sign, a currency, the digits and a unit, as in `-$5`, `USD 1,200.50`, `(7.25)`, `45%` and `20 kg`.
const AMOUNT =
  /^([-+−(]?)([A-Z]{0,2}\p{Sc}|[A-Z]{3}(?=\s))?\s?([-−]?[\d.,](?:[\d.,\s'’]*\d)?(?:e[-+]?\d+)?)\s?([%\p{Sc}]|(?<=\s)[\p{L}°]{1,4})?\)?$/u;
const DATE = /^\d{4}-\d\d-\d\d|^(\d\d? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? (\d\d?,? )?\d{4}/i;
const SHORT_DATE = /^(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<=\/)\d\d)(?:,?\s(.*))?$/;
const { compare: compareText } = new Intl.Collator(undefined, { numeric: true });

/** @param {any} cell */
export const cellText = (cell) => (Array.isArray(cell) ? cell.map(asText).join(", ") : asText(cell));

/** The amount in each cell, read with the decimal mark that suits more of them. @param {any[]} cells */
export function amountsIn(cells) {
  const matches = cells.map((cell) => typeof cell === "string" && cell.length < 100 && AMOUNT.exec(cell.trim()));
  const [points, commas] = [".", ","].map((mark) =>
    matches.map((match, at) => {
      if (!match) return isNumeral(cells[at]) ? /** @type {Quantity} */ ({ number: `${cells[at]}` }) : undefined;
      const number = plainNumeral((/[-−(]/.test(match[1]) ? "-" : "") + match[3], mark);
      return number ? { number, unit: match[2] ?? match[4] } : undefined;
    }),
  );
  return commas.filter(Boolean).length > points.filter(Boolean).length ? commas : points;
}

/** The time in each cell. Whether 01/02 is in January is told by the other cells, or else by the locale. @param {any[]} cells */
function timesIn(cells) {
  const texts = cells.map((cell) => cellText(cell).trim());
  const matches = texts.map((text) => SHORT_DATE.exec(text));
  const isDayFirst =
    !matches.some((match) => match && +match[3] > 12) &&
    (matches.some((match) => match && (+match[1] > 12 || match[2] === ".")) ||
      /^22/.test(new Date(2000, 0, 22).toLocaleDateString()));
  return matches.map((match, at) => {
    const [, first, , second, year, clock = ""] = match ?? [];
    const short = `${isDayFirst ? `${second}/${first}` : `${first}/${second}`}/${year} ${clock.replace(/\s/g, " ")}`;
    const time = Date.parse(match ? short : DATE.test(texts[at]) ? texts[at] : "");
    return Number.isNaN(time) ? undefined : { number: `${time}` };
  });
}

/** The cells' places in order: amounts and dates by unit and value, then text. Empty cells are last either way. @param {any[]} cells @param {number} sign */
export function sortedPlaces(cells, sign) {
  const [times, amounts, texts] = [timesIn(cells), amountsIn(cells), cells.map(cellText)];
  const hasUnits = new Set(amounts.flatMap((amount) => amount?.unit ?? [])).size > 1;
  /** @type {(Quantity | undefined)[]} */
  const keys = times.map((time, at) => time ?? amounts[at]);
  return [...cells.keys()].sort((a, b) => {
    const [first, second] = [keys[a], keys[b]];
    if (isBlank(cells[a]) || isBlank(cells[b])) return +isBlank(cells[a]) - +isBlank(cells[b]);
    if (!first || !second) return sign * (+!first - +!second || compareText(texts[a], texts[b]));
    const byUnit = hasUnits && compareText(first.unit ?? "", second.unit ?? "");
    return sign * (byUnit || compareNumerals(first.number, second.number));
  });
}

/** Writes a raw cell in a column's `format`. A cell that does not fit it is shown as it is. @param {any} column @returns {(cell: any) => string} */
export function cellWriter({ format, currency }) {
  if (format === "date" || format === "datetime") {
    const days = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
    const times = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
    return (cell) => {
      const [, day, clock] = /^(\d{4}-\d\d-\d\d)([T ]\d\d:.*)?$/.exec(cellText(cell)) ?? [];
      const isTimed = clock && format === "datetime";
      const date = new Date(isTimed ? cell : `${day}T00:00`);
      if (Number.isNaN(+date) || (!isTimed && date.getDate() !== +day.slice(8))) return cellText(cell);
      return (isTimed ? times : days).format(date);
    };
  }
  if (!["number", "currency", "percent"].includes(format)) return cellText;
  const isMoney = format === "currency" && /^[a-z]{3}$/i.test(asText(currency));
  /** @type {Intl.NumberFormatOptions} */
  const style = isMoney ? { style: "currency", currency } : format === "percent" ? { style: "percent" } : {};
  const writer = new Intl.NumberFormat(undefined, { ...style, maximumFractionDigits: 20 });
  // Past its 15th digit, a sum of floats holds only noise.
  /** @param {any} cell */
  const steady = (cell) => (typeof cell === "number" && cell % 1 && format !== "number" ? cell.toPrecision(15) : cell);
  return (cell) => (isNumeral(cell) ? writer.format(steady(cell)) : cellText(cell));
}

/** Text without case or accents, so that "emile" finds "Émile". @param {string} text */
export const folded = (text) =>
  text
    .toLowerCase()
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[ßæœøłđıς]/g, (letter) => "ss ae oe o l d i σ".split(" ")["ßæœøłđıς".indexOf(letter)]);

// Tables and charts.
import { box, fill, htmlNode, setAttributes, smallButton, svgNode, textOrHide } from "./dom.js";
import {
  asList,
  asText,
  clamp,
  compareNumerals,
  isBlank,
  isNumeral,
  isRecord,
  member,
  plainNumeral,
} from "./values.js";

/** @import {Draw} from "./model.js" */

/** @typedef {{number: string, unit?: string}} Quantity */

// A sign, a currency, the digits and a unit, as in `-$5`, `USD 1,200.50`, `(7.25)`, `45%` and `20 kg`.
const AMOUNT =
  /^([-+−(]?)([A-Z]{0,2}\p{Sc}|[A-Z]{3}(?=\s))?\s?([-−]?[\d.,](?:[\d.,\s'’]*\d)?(?:e[-+]?\d+)?)\s?([%\p{Sc}]|(?<=\s)[\p{L}°]{1,4})?\)?$/u;
const DATE = /^\d{4}-\d\d-\d\d|^(\d\d? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? (\d\d?,? )?\d{4}/i;
const SHORT_DATE = /^(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<=\/)\d\d)(?:,?\s(.*))?$/;
const { compare: compareText } = new Intl.Collator(undefined, { numeric: true });

/** @param {any} cell */
const cellText = (cell) => (Array.isArray(cell) ? cell.map(asText).join(", ") : asText(cell));

/** The amount in each cell, read with the decimal mark that suits more of them. @param {any[]} cells */
function amountsIn(cells) {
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

/** The cells' places in order: amounts and dates by unit and value, then text. @param {any[]} cells @param {number} sign */
function sortedPlaces(cells, sign) {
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

/** Writes a raw cell in a column's `format`. @param {any} column @returns {(cell: any) => string} */
function cellWriter({ format, currency }) {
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
const folded = (text) =>
  text
    .toLowerCase()
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[ßæœøłđıς]/g, (letter) => "ss ae oe o l d i σ".split(" ")["ßæœøłđıς".indexOf(letter)]);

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

/** A host can cancel the event and save the file itself. @param {Element} source @param {string} name @param {string} text */
function download(source, name, text) {
  const options = { bubbles: true, composed: true, cancelable: true, detail: { name, text } };
  if (!source.dispatchEvent(new CustomEvent("download", options))) return;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  htmlNode("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {any[]} records @param {{key: string, header: string, format?: any, currency?: any}[]} columns @param {string} title @param {number} size */
function dataTable(records, columns, title, size) {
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

/** @typedef {{key: string, header: string, values: number[], texts: string[]}} Series */

const TINTS = 8;
// More bars than this are read as a shape, and stay upright with some of their labels.
const MAX_LABELLED_BARS = 100;
const { format: shortNumber } = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 4 });

/** @param {number} index */
const tint = (index) => `tint${index % TINTS}`;

/** @param {string[]} names */
const chartLegend = (names) =>
  fill(
    box("legend"),
    names.map((name, at) => htmlNode("span", {}, htmlNode("i", { class: tint(at) }), name)),
  );

/** Round values that span the data and zero, from the top down. @param {number[]} values */
function axisTicks(values) {
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), 0) || (low ? 0 : 1);
  const rough = high / 5 - low / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((times) => times * unit >= rough) ?? 10);
  const top = Math.ceil(high / step);
  return Array.from({ length: top - Math.floor(low / step) + 1 }, (_, at) => (top - at) * step);
}

/** Labels are HTML, so that text keeps its size. @param {string[]} labels @param {Series[]} series @param {boolean} bars @param {number} every The step between the labels that are shown. */
function axesChart(labels, series, bars, every) {
  const ticks = axisTicks(series.flatMap(({ values }) => values).filter(Number.isFinite));
  const band = 100 / labels.length;
  /** @param {number} value */
  const y = (value) => ((ticks[0] - value) / (ticks[0] - ticks[ticks.length - 1])) * 100;
  const grid = ticks.map((tick) => `M0 ${y(tick)}H100`).join("");
  const lines = svgNode("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, svgNode("path", { d: grid }));
  const plot = svgNode("svg", {}, lines);
  series.forEach(({ header, values, texts }, index) => {
    let d = "";
    values.forEach((value, at) => {
      if (!Number.isFinite(value)) return;
      const x = (at + 0.5) * band;
      d += `${Number.isFinite(values[at - 1]) ? "L" : "M"}${x} ${y(value)}h0`;
      if (!bars && labels.length > 40) return;
      const width = Math.min(band * 0.7, 12 * series.length) / series.length;
      const shape = bars
        ? {
            x: `${x + (index - series.length / 2 + 0.04) * width}%`,
            y: `${Math.min(y(value), y(0))}%`,
            width: `${width * 0.92}%`,
            height: `${Math.abs(y(value) - y(0))}%`,
            rx: 2,
          }
        : { cx: `${x}%`, cy: `${y(value)}%`, r: 3 };
      const tip = svgNode("title", {}, `${labels[at]}, ${header}: ${texts[at]}`);
      plot.append(svgNode(bars ? "rect" : "circle", { class: tint(index), ...shape }, tip));
    });
    if (!bars) lines.append(svgNode("path", { class: tint(index), d }));
  });
  const across = box("x-axis");
  for (let at = every >> 1; at < labels.length; at += every) {
    const label = htmlNode("span", { title: labels[at] }, labels[at]);
    Object.assign(label.style, { left: `${(at + 0.5) * band}%`, width: `${band * every}%` });
    across.append(label);
  }
  const down = box("y-axis", ...ticks.map((tick) => htmlNode("span", {}, shortNumber(tick))));
  return box("axes", down, plot, across, chartLegend(series.map(({ header }) => header)));
}

/** For labels that do not fit across. @param {string[]} labels @param {Series[]} series */
function rowsChart(labels, series) {
  const numbers = series.flatMap(({ values }) => values).filter(Number.isFinite);
  const low = Math.min(0, ...numbers);
  const span = Math.max(0, ...numbers) - low || 1;
  const cells = labels.flatMap((label, at) => {
    const bars = series.map(({ values }, index) => {
      const value = values[at] || 0;
      const shape = { x: `${((Math.min(value, 0) - low) / span) * 100}%`, width: `${(Math.abs(value) / span) * 100}%` };
      return svgNode("svg", {}, svgNode("rect", { class: tint(index), height: "100%", rx: 2, ...shape }));
    });
    return [box("name", label), box("", ...bars), box("", ...series.map(({ texts }) => box("", texts[at] || "–")))];
  });
  return box("bars", ...cells, chartLegend(series.map(({ header }) => header)));
}

/** What the picture leaves out. @param {string[]} labels @param {Series[]} series @param {string} type */
function chartNote(labels, series, type) {
  const lacking = labels.filter((_, at) => series.some(({ values }) => Number.isNaN(values[at])));
  const more = lacking.length > 5 ? ` and ${lacking.length - 5} more` : "";
  return [
    type === "pie" && !fitsPie(series) && "A pie shows only one series of positive values, so these are bars.",
    lacking.length && `No number for ${lacking.slice(0, 5).join(", ")}${more}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {Series[]} series */
const fitsPie = ([{ values }, other]) =>
  !other && values.some((value) => value > 0) && !values.some((value) => value < 0);

/** @param {string[]} labels @param {number[]} values */
function pieChart(labels, values) {
  const slices = labels.map((label, at) => ({ label, value: values[at] })).filter(({ value }) => value >= 0);
  const total = slices.reduce((sum, { value }) => sum + value, 0);
  if (slices.length > TINTS) {
    const rest = slices.sort((a, b) => b.value - a.value).splice(TINTS - 1);
    slices.push({ label: `${rest.length} others`, value: rest.reduce((sum, { value }) => sum + value, 0) });
  }
  const names = slices.map(({ label, value }) => `${label} · ${Math.round((value / total) * 100)}%`);
  let start = 0;
  const arcs = slices.map(({ label, value }, at) => {
    const share = (value / total) * 100;
    const dash = { "stroke-dasharray": `${share && Math.max(share - 0.4, 0.1)} 100`, "stroke-dashoffset": -start };
    start += share;
    const tip = svgNode("title", {}, `${label}: ${value}`);
    return svgNode("circle", { class: tint(at), r: 40, pathLength: 100, ...dash }, tip);
  });
  return box("pie", svgNode("svg", { viewBox: "-50 -50 100 100" }, ...arcs), chartLegend(names));
}

/** @type {Draw} */
export function drawChart(part) {
  const node = box("chart stack");
  let [width, redraw] = [innerWidth - 80, () => {}];
  // Drawing within the observer's own call would resize what others observe.
  new ResizeObserver(() =>
    requestAnimationFrame(() => {
      width = node.clientWidth || width;
      redraw();
    }),
  ).observe(node);
  function update() {
    redraw = () => {};
    const records = asList(part.value("data")).filter(isRecord);
    const x = part.text("x");
    const labels = records.map((record) => cellText(member(record, x)));
    const series = asList(part.value("series")).map((each) => {
      const key = asText(isRecord(each) ? each.key : each);
      const cells = records.map((record) => member(record, key));
      const values = amountsIn(cells).map((amount) => Number(amount?.number));
      return { key, header: asText(member(each, "label")) || key, values, texts: cells.map(cellText) };
    });
    const name = part.text("title");
    const title = htmlNode("h2");
    textOrHide(title, name);
    if (!records.length || !series.length) return node.replaceChildren(title, box("note", "No data to chart."));
    const asked = part.text("type");
    const type = asked === "line" || (asked === "pie" && fitsPie(series)) ? asked : "bar";
    const picture = htmlNode("div", { role: "img" });
    picture.ariaLabel = `${name || "Chart"}: ${type} chart of ${series.map(({ header }) => header).join(", ")} by ${x}`;
    const longest = labels.reduce((most, { length }) => Math.max(most, length), 1);
    let drawnEvery = 0;
    redraw = () => {
      const every = Math.ceil(labels.length / Math.max(1, (width - 50) / (longest * 7 + 8)));
      if (every === drawnEvery) return;
      drawnEvery = every;
      if (type === "pie") picture.replaceChildren(pieChart(labels, series[0].values));
      else if (type === "bar" && every > 1 && labels.length <= MAX_LABELLED_BARS)
        picture.replaceChildren(rowsChart(labels, series));
      else picture.replaceChildren(axesChart(labels, series, type === "bar", every));
    };
    redraw();
    const note = box("note");
    textOrHide(note, chartNote(labels, series, asked));
    const table = box("records", ...dataTable(records, [{ key: x, header: x }, ...series], name, 12).content);
    node.replaceChildren(title, picture, note, htmlNode("details", {}, htmlNode("summary", {}, "Show data"), table));
  }
  return { node, update };
}

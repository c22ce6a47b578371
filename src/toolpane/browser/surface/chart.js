import { amountsIn, cellText } from "./cells.js";
import { box, fill, htmlNode, svgNode, textOrHide } from "./dom.js";
import { dataTable } from "./table.js";
import { asList, asText, isRecord, member } from "./values.js";

/** @import {Draw} from "./model.js" */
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

/** Marks are placed in percent and labels are HTML, so text keeps its size at any width. @param {string[]} labels @param {Series[]} series @param {boolean} bars @param {number} every The step between the labels that are shown. */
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

/** Bars on their side, each with its label and value, for labels that do not fit across. @param {string[]} labels @param {Series[]} series */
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

/** What the picture leaves out, or why it is not the one asked for. @param {string[]} labels @param {Series[]} series @param {string} type */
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

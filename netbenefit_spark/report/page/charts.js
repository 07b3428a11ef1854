// Drawing with plotly, in one style.

const { ink: INK, grey: GREY, faint: FAINT, pale: PALE } = data.palette;
const TREAT_ALL = { name: data.treatAll, colour: GREY, dash: "dash", width: 1.6 };
const TREAT_NONE = { name: data.treatNone, colour: INK, width: 1.3 };
const HEIGHT = 340;
const FONT = { family: getComputedStyle(document.body).fontFamily, size: 12, color: INK };

// Plotly is large. From a blob, and with this hint, the browser compiles it in the background,
// while the sentences, the tables and the slider already work.
const library = new Promise((onload, onerror) => {
  const source = new Blob(["//# allFunctionsCalledOnLoad\n", byId("library").textContent], {
    type: "text/javascript;charset=utf-8",
  });
  document.body.append(element("script", { src: URL.createObjectURL(source), onload, onerror }));
});
library.catch(() => (byId("failure").hidden = false));

// Paper cannot wait for that.
function drawAllNow() {
  if (!window.Plotly) document.body.append(element("script", { textContent: byId("library").textContent }));
  [...waiting.keys()].forEach(drawNow);
}

// Charts are drawn one at a time between events, so that the slider never waits for them.
const waiting = new Map();
const drawn = new Map();

function draw(id, chart) {
  if (chart.title) byId(`${id}-title`).textContent = chart.title;
  byId(`${id}-legend`).replaceChildren(...(chart.keys ?? []).map(legendEntry));
  byId(id).style.height = `${chart.height ?? HEIGHT}px`;
  if (!waiting.size) library.then(() => setTimeout(drawNext));
  document.body.dataset.drawing = "yes";
  waiting.set(id, chart);
}

function drawNext() {
  const inView = (id) => {
    const box = byId(id).getBoundingClientRect();
    return box.bottom > 0 && box.top < innerHeight;
  };
  const ids = [...waiting.keys()];
  if (ids.length) drawNow(ids.find(inView) ?? ids[0]);
  if (waiting.size) setTimeout(drawNext);
  else document.body.dataset.drawing = "no";
}

function drawNow(id) {
  const { traces, layout, height = HEIGHT } = waiting.get(id);
  waiting.delete(id);
  const width = byId(id).clientWidth;
  const margin = { l: 52, r: 18, t: 8, b: 44 };
  const whole = { width, height, margin, font: FONT, showlegend: false, dragmode: false, ...layout };
  const key = JSON.stringify([traces, whole]);
  if (!width || drawn.get(id) === key) return;
  drawn.set(id, key);
  Plotly.react(byId(id), traces, whole, { displayModeBar: false });
}

function legendEntry({ name, colour, dash, dashed, width = 2.6, swatch, sign }) {
  const mark = element("i", { className: swatch ? "swatch" : sign ? "" : "line" }, sign ?? "");
  const stroke = dash === "dot" ? "dotted" : dash || dashed ? "dashed" : "solid";
  if (swatch) mark.style.background = colour;
  else if (sign) Object.assign(mark.style, { color: colour, fontStyle: "normal" });
  else mark.style.borderTop = `${Math.max(width, 2)}px ${stroke} ${colour}`;
  return element("li", {}, mark, named(name));
}

// Plotly reads tags, entities and $formulas$ in its labels.
function literal(name) {
  const text = clipped([...name], 60);
  const entities = { "&": "&amp;", "<": "&lt;", ">": "&gt;", $: "&#36;" };
  return text.replace(/[&<>$]/g, (sign) => entities[sign]);
}

const clipped = (letters, longest) =>
  letters.length > longest ? letters.slice(0, longest - 1).join("") + "…" : letters.join("");

// Short labels that stay distinct: names that start alike keep the part in which they differ.
function shortened(names, longest) {
  const spelled = names.map((name) => [...name]);
  const labels = spelled.map((letters) => {
    if (letters.length <= longest) return letters.join("");
    const alike = spelled
      .filter((other) => other !== letters)
      .map((other) => letters.findIndex((l, i) => l !== other[i]));
    const shared = alike.includes(-1) ? letters.length - 1 : largest(alike);
    if (shared < longest - 3) return clipped(letters, longest);
    const room = longest - 5;
    const from = Math.min(
      Math.max(letters.lastIndexOf(" ", shared) + 1, shared - room + 3),
      letters.length - room,
    );
    return `${letters.slice(0, 4).join("")}…${clipped(letters.slice(from), room)}`;
  });
  const repeats = (label) => labels.indexOf(label) !== labels.lastIndexOf(label);
  return labels.map((label, row) => (repeats(label) ? `${label} (${row + 1})` : label));
}

const scaled = (values, by = 100) => Array.from(values, (v) => (Number.isNaN(v) ? null : v * by));

function axis(title, more = {}) {
  const look = { gridcolor: FAINT, zeroline: false, fixedrange: true, linecolor: GREY, showline: true };
  return { title: { text: title, standoff: 8, font: { size: 12 } }, ...look, ...more };
}

const WITH_ZERO = { zeroline: true, zerolinecolor: INK, rangemode: "tozero" };

function line(x, y, { name, colour, dash, dashed, width = 2.6 }) {
  return {
    x,
    y,
    name: literal(name),
    mode: x.length > 1 ? "lines" : "markers",
    line: { color: colour, width, dash: dash ?? (dashed ? "dashdot" : "solid") },
    marker: { color: colour, size: 9, symbol: dash ? "circle-open" : "circle" },
    hovertemplate: `%{y:.${data.places}f}`,
    hoverlabel: { namelength: -1 },
  };
}

// One outline for each run of known limits, so that a gap stays a gap.
function band(x, low, high, colour, opacity = 0.17) {
  const outline = [];
  let run = [];
  for (const i of [...indices(x.length), -1]) {
    if (i >= 0 && low[i] !== null && high[i] !== null) run.push(i);
    else if (run.length) {
      outline.push(...run.map((j) => [x[j], low[j]]), ...run.reverse().map((j) => [x[j], high[j]]), [
        null,
        null,
      ]);
      run = [];
    }
  }
  return {
    x: outline.map((point) => point[0]),
    y: outline.map((point) => point[1]),
    mode: "lines",
    fill: "toself",
    fillcolor: colour,
    opacity,
    hoverinfo: "skip",
    line: { color: colour, width: x.length > 1 ? 0 : 14 },
  };
}

function banded(x, column, name, style) {
  const [y, low, high] = ["", "_low", "_high"].map((end) => scaled(column(name + end)));
  return [band(x, low, high, style.colour), line(x, y, style)];
}

// In percent: where to draw each cell's gain, whether it has a point there, and its two limits.
function gainsToDraw(grouping, cells) {
  const limit = (name) => scaled(cells.map((cell) => grouping[name][cell] ?? NaN));
  const centres = scaled(cells.map((cell) => centreOf(grouping, "gain", cell) ?? NaN));
  return [centres, cells.map((cell) => Number.isFinite(grouping.gain[cell])), limit("gain_low"), limit("gain_high")];
}

function errorBars(values, low, high, colour) {
  const reach = (ends, sign) => values.map((v, i) => (ends[i] === null ? null : sign * (ends[i] - v)));
  return { array: reach(high, 1), arrayminus: reach(low, -1), color: colour, thickness: 1.4, width: 0 };
}

// The thresholds in view, in percent. They always include the reader's own.
function thresholdRange() {
  const all = data.thresholds;
  const last = state.whole ? all.at(-1) : Math.min(Math.max(data.reach, 1.1 * all[state.at]), all.at(-1));
  if (all.length === 1) return [0, Math.min(200 * last, 100) || 10];
  return [all[0] < 0.6 * last ? 0 : 100 * all[0], 100 * last];
}

// The limits from Python, in percent, widened so that these values are on the chart.
function including(limits, values) {
  const known = values.filter(Number.isFinite).map((value) => 110 * value);
  return [Math.min(100 * limits[0], ...known), Math.max(100 * limits[1], ...known)];
}

function padded(values, share = 0.07) {
  const low = smallest(values),
    high = largest(values);
  const margin = share * (high - low) || 1;
  return [low - margin, high + margin];
}

function thresholdLayout(yTitle, yRange, more = {}) {
  const here = 100 * data.thresholds[state.at];
  const mark = { color: INK, width: 1.4, dash: "dot" };
  return {
    xaxis: axis("Threshold", { range: thresholdRange(), ticksuffix: "%" }),
    yaxis: axis(yTitle, { range: yRange, ...more }),
    hovermode: "x unified",
    shapes: [{ type: "line", x0: here, x1: here, yref: "paper", y0: 0, y1: 1, line: mark }],
  };
}

const yourThreshold = () => ({
  name: `Threshold ${data.labels[state.at]}`,
  colour: INK,
  dash: "dot",
  width: 2,
});

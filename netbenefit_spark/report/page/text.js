// Numbers as text, and text as elements. Names only ever enter the page as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Isolated, so that a name written from right to left does not reorder the words around it.
const named = (name) => element("bdi", {}, name);
const bold = (...children) => element("b", {}, ...children);

function fixed(value, places) {
  if (!Number.isFinite(value)) return "–";
  return value
    .toFixed(places)
    .replace(/^-(?=[0.]*$)/, "")
    .replace("-", "−");
}

const counter = new Intl.NumberFormat("en");
const count = (value) => (Number.isNaN(value) ? "–" : counter.format(value));
// A rounded count under the limit stands for any count from 0 up to that limit.
const rounded = (value) => (value > 0 && value === data.smallCount / 2 ? `≤\u00a0${data.smallCount}` : count(value));
const per100 = (rate) => fixed(rate * 100, data.places);
const per1000 = (rate) => fixed(rate * 1000, data.places - 2).replace(/^1000/, "1,000");
const rate = (share) => (Number.isFinite(share) ? `${fixed(share * 100, data.places - 1)}%` : "–");
// A patient-day is no patient, so events per patient-day are no percentage.
const EVENT_RATE = data.silenced ? "Events per 100" : "Event rate";
const eventRate = (share) => (data.silenced ? fixed(share * 100, data.places - 1) : rate(share));
function eventRateOf({ prevalence, prevalence_low: low, prevalence_high: high }, series) {
  if (!Number.isNaN(prevalence[series]) || Number.isNaN(low[series])) return eventRate(prevalence[series]);
  if (!(low[series] > 0) && high[series] === 1) return "–";
  return `${low[series] > 0 ? `${eventRate(low[series])} to ` : "≤\u00a0"}${eventRate(high[series])}`;
}
const LEFT_OUT = data.silenced ? "Predictions left out" : "Left out";
const short = (value, digits = 6) => String(Number(value.toPrecision(digits)));
const capital = (text) => text[0].toUpperCase() + text.slice(1);

function withInterval(columns, name, i) {
  const [value, low, high] = ["", "_low", "_high"].map((end) => columns[name + end][i]);
  if (!(low < high)) return per100(value);
  const span = `${per100(low)} to ${per100(high)}`;
  return Number.isNaN(value) ? span : `${per100(value)} (${span})`;
}

const verdictText = (grouping, cell) =>
  grouping.notes[grouping.note[cell]] ?? verdicts[verdictOf(grouping, cell)].name;

function verdictCell(grouping, cell) {
  return element("td", { className: verdictOf(grouping, cell) }, verdictText(grouping, cell));
}

function tableRow([name, ...cells]) {
  const asCell = (cell) => (cell.tagName === "TD" ? cell : element("td", {}, cell));
  return element("tr", {}, element("th", { scope: "row" }, name), ...cells.map(asCell));
}

function fillTable(table, headings, rows) {
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  table.replaceChildren(element("thead", {}, head), element("tbody", {}, ...rows.map(tableRow)));
}

// A list of findings, each led by the name of its model.
function fillFindings(list, findings) {
  const item = ([model, text]) =>
    element("li", {}, bold(named(data.models[model].name)), text && `. ${text}`);
  list.replaceChildren(...findings.map(item));
}

function stratumLink(grouping, stratum, model = state.model) {
  const onclick = () => lookCloser(grouping, stratum, model);
  return element("button", { type: "button", className: "link", onclick }, named(grouping.names[stratum]));
}

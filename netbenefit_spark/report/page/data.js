// The embedded numbers, and the reader's choices. The page's scripts are joined into one module.

async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return withArrays(JSON.parse(await new Response(stream).text()));
}

// Undoes packing.numbers, wherever it was used. What is unknown becomes NaN.
function withArrays(value) {
  if (value === null || typeof value !== "object") return value;
  if (!value.steps) {
    for (const key of Object.keys(value)) value[key] = withArrays(value[key]);
    return value;
  }
  const values = new Float64Array(value.steps.length);
  const scale = 10 ** value.decimals;
  let units = 0;
  value.steps.forEach((step, i) => (values[i] = step === null ? NaN : (units += step) / scale));
  return values;
}

const data = await unpack(document.getElementById("data").textContent).catch((error) => {
  document.getElementById("failure").hidden = false;
  throw error;
});

const overall = data.groupings[0];
const groupings = data.groupings.slice(1).filter((grouping) => !grouping.dated);
const verdicts = Object.fromEntries(data.verdicts.map((verdict) => [verdict.key, verdict]));
const state = { at: data.start, model: 0, view: "benefit", whole: false, grouping: overall, stratum: 0 };

const indices = (length) => Array.from({ length }, (_, i) => i);
const largest = (values) => values.reduce((most, v) => (v > most ? v : most), 0);
const smallest = (values) => values.reduce((least, v) => (v < least ? v : least), 0);

function nearest(values, wanted) {
  const distance = (i) => Math.abs(values[i] - wanted);
  return indices(values.length).reduce((best, i) => (distance(i) < distance(best) ? i : best));
}

// A very large grouping holds only some of the thresholds.
const thresholdsOf = (grouping) => grouping.at.map((at) => data.thresholds[at]);
const positionOf = (grouping) => nearest(thresholdsOf(grouping), data.thresholds[state.at]);
const labelOf = (grouping) => data.labels[grouping.at[positionOf(grouping)]];

const seriesOf = (stratum, model) => stratum * data.models.length + model;
const cellOf = (grouping, stratum, model, position) => seriesOf(stratum, model) * grouping.at.length + position;
const ownOf = (values, stratum) => values[seriesOf(stratum, state.model)];
const rowOf = (values, row, width) => values.subarray(row * width, (row + 1) * width);
const verdictOf = (grouping, cell) => data.verdicts[grouping.verdict[cell]].key;

// Where a figure has no point, the middle of its interval stands in for sorting and for drawing.
function centreOf(columns, name, i) {
  const [value, low, high] = ["", "_low", "_high"].map((end) => columns[name + end][i]);
  return Number.isNaN(value) ? (low + high) / 2 : value;
}

function fullNameOf(grouping, stratum) {
  const name = grouping.names[stratum];
  return grouping === overall ? name : `${name} (${grouping.columns.join(", ")})`;
}

// By verdict, then by gain. A stratum that is uncertain, or has no point, goes by the most that its
// gain could be, so that noise does not lead.
function worstFirst(grouping, model) {
  const position = positionOf(grouping);
  const cell = (stratum) => cellOf(grouping, stratum, model, position);
  const rank = (stratum) => grouping.verdict[cell(stratum)];
  const isVague = (at) => verdictOf(grouping, at) === "uncertain" || Number.isNaN(grouping.gain[at]);
  const column = (stratum) => (isVague(cell(stratum)) ? "gain_high" : "gain");
  const gain = (stratum) => grouping[column(stratum)][cell(stratum)];
  const order = (a, b) =>
    rank(a) - rank(b) || Number.isNaN(gain(a)) - Number.isNaN(gain(b)) || gain(a) - gain(b) || a - b;
  return indices(grouping.names.length).sort(order);
}

// Where and for whom does it fail? A forest plot, a map and a table for each grouping.

const MOST_POINTS = 2500;

const tables = groupings.map((grouping, i) => {
  const table =
    grouping.names.length && new StrataTable(grouping, byId(`group-${i + 1}`), () => showTable(table));
  return table;
});

function showGroupings() {
  groupings.forEach((grouping, i) => {
    const tally = grouping.tallies[state.model][positionOf(grouping)];
    byId(`group-${i + 1}`)
      .querySelector(".tally")
      .replaceChildren(bold(named(data.models[state.model].name)), `. ${tally}`);
  });
  tables.filter(Boolean).forEach(showTable);
}

function showTable(table) {
  const { grouping, panel } = table;
  const page = table.show();
  const thinned = panel.querySelector(".thinned");
  thinned.hidden = grouping.at.length === data.thresholds.length;
  thinned.textContent = `To keep this file small, this grouping has ${grouping.at.length} of the
    ${count(data.thresholds.length)} thresholds. It is shown at the nearest, ${labelOf(grouping)}.
    curves.parquet has them all.`;
  const crowded = grouping.names.length > PAGE && grouping.names.length <= MOST_POINTS;
  panel.querySelector(".overview").hidden = !crowded;
  if (crowded) draw(`${panel.id}-all`, overview(grouping));
  panel.querySelector(".pair").hidden = !page.length;
  if (!page.length) return;
  draw(`${panel.id}-forest`, forest(grouping, page, byId(`${panel.id}-forest`).clientWidth));
  draw(`${panel.id}-map`, verdictMap(grouping, page, byId(`${panel.id}-map`).clientWidth));
}

// Every stratum at once, since a page of the worst would give too dark a picture by itself.
function overview(grouping) {
  const position = positionOf(grouping);
  const cell = (stratum) => cellOf(grouping, stratum, state.model, position);
  const traces = Object.entries(verdicts).map(([verdict, { colour, symbol }]) => {
    const isDrawn = (at) => verdictOf(grouping, at) === verdict && !Number.isNaN(grouping.gain[at]);
    const strata = indices(grouping.names.length).filter((s) => isDrawn(cell(s)));
    return {
      x: strata.map((s) => ownOf(grouping.rows, s)),
      y: scaled(strata.map((s) => grouping.gain[cell(s)])),
      mode: "markers",
      marker: { color: colour, symbol, size: 7 },
      opacity: verdict === "uncertain" ? 0.6 : 1,
      text: strata.map((s) => literal(grouping.names[s])),
      hovertemplate: "%{text}: %{y}<extra></extra>",
    };
  });
  const tickvals = indices(10).flatMap((power) => [10 ** power, 2 * 10 ** power, 5 * 10 ** power]);
  const drawn = `${count(traces.flatMap(({ x }) => x).length)} of the ${count(grouping.names.length)} groups`;
  return {
    title: `Gain of ${data.models[state.model].name} at ${labelOf(grouping)}, in ${drawn}`,
    keys: data.verdicts.filter((_, i) => traces[i].x.length),
    traces,
    height: 300,
    layout: {
      xaxis: axis(capital(data.unit), { type: "log", tickvals, ticktext: tickvals.map(count) }),
      yaxis: axis(`Gain, per 100 ${data.unit}`, WITH_ZERO),
      hovermode: "closest",
    },
  };
}

// Rows are numbered, since two names may look alike and plotly would read some as dates.
function rowLayout(grouping, page, width) {
  const names = page.map((stratum) => grouping.names[stratum]);
  const ticktext = shortened(names, Math.max(Math.floor(width / 19), 14)).map(literal);
  return {
    yaxis: axis("", {
      tickvals: indices(page.length),
      ticktext,
      range: [page.length - 0.5, -0.5],
      automargin: true,
      showline: false,
      ticks: "outside",
      tickcolor: "#fff",
    }),
    margin: { l: 30, r: 18, t: 8, b: 44 },
    hovermode: "closest",
  };
}

const rowsHeight = (page) => 60 + 22 * page.length;

function forest(grouping, page, width) {
  const position = positionOf(grouping);
  const cells = page.map((stratum) => cellOf(grouping, stratum, state.model, position));
  const traces = Object.entries(verdicts).map(([verdict, { colour, symbol }]) => {
    const rows = indices(page.length).filter((row) => verdictOf(grouping, cells[row]) === verdict);
    const [x, hasPoint, low, high] = gainsToDraw(grouping, rows.map((row) => cells[row]));
    const label = (row) =>
      `${literal(grouping.names[page[row]])}: ${withInterval(grouping, "gain", cells[row])}`;
    return {
      x,
      y: rows,
      mode: "markers",
      marker: { color: colour, symbol, size: hasPoint.map((has) => 8 * has), opacity: 1 },
      error_x: errorBars(x, low, high, colour),
      text: rows.map(label),
      hoverinfo: "text",
    };
  });
  const everyone = 100 * data.curves[state.model].gain[grouping.at[position]];
  const reference = { name: "All patients", colour: GREY, dash: "dash", width: 1.2 };
  traces.unshift({
    ...line([everyone, everyone], [-0.5, page.length], reference),
    hovertemplate: "",
    hoverinfo: "skip",
  });
  return {
    title: `Gain of ${data.models[state.model].name} at ${labelOf(grouping)}`,
    keys: [...data.verdicts.filter((_, i) => traces[i + 1].y.length), reference],
    traces,
    layout: { ...rowLayout(grouping, page, width), xaxis: axis(`Gain, per 100 ${data.unit}`, WITH_ZERO) },
    height: rowsHeight(page),
  };
}

function verdictMap(grouping, page, width) {
  const codes = page.map((s) => [...rowOf(grouping.verdict, seriesOf(s, state.model), grouping.at.length)]);
  const x = scaled(thresholdsOf(grouping));
  const last = data.verdicts.length - 1;
  const heat = {
    type: "heatmap",
    x,
    y: indices(page.length),
    ygap: 3,
    showscale: false,
    zmin: 0,
    zmax: last,
    z: codes,
    colorscale: data.verdicts.map(({ fill }, code) => [code / last, fill]),
    text: codes.map((row) => row.map((code) => data.verdicts[code].name)),
    hovertemplate: "%{x}: %{text}<extra></extra>",
  };
  const layout = { ...thresholdLayout(), ...rowLayout(grouping, page, width) };
  layout.xaxis.showgrid = layout.yaxis.showgrid = false;
  if (x.length > 1) layout.xaxis.range[0] = Math.min(x[0], 100 * data.thresholds[state.at]);
  else Object.assign(layout.xaxis, { range: [x[0] - 0.5, x[0] + 0.5], tickvals: x });
  const keys = data.verdicts.slice(0, last).map(({ name, fill }) => ({ name, colour: fill, swatch: true }));
  if (codes.flat().includes(last)) keys.push({ name: verdicts.unknown.name, colour: GREY, sign: "□" });
  return { keys, traces: [heat], layout, height: rowsHeight(page) };
}

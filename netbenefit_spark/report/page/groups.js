// Where and for whom does it fail? A forest plot, a map and a table for each grouping.

const fill = (verdict) => getComputedStyle(document.body).getPropertyValue(`--${verdict}`).trim();
const MOST_POINTS = 2500;
const MARKS = {
  useful: { name: "Useful", colour: "#0072b2", symbol: "circle", sign: "●" },
  uncertain: { name: "Uncertain", colour: GREY, symbol: "circle-open", sign: "○" },
  suspect: { name: VERDICT_NAMES.suspect, colour: "#b06a00", symbol: "square-open", sign: "□" },
  harmful: { name: "Harmful", colour: fill("harmful"), symbol: "square", sign: "■" },
  unknown: { name: "No verdict", colour: GREY, symbol: "diamond-open", sign: "◇" },
};

const tables = groupings.map((grouping, i) => {
  const panel = byId(`group-${i + 1}`);
  showJoined(grouping, panel.querySelector(".joined"));
  const table = new StrataTable(grouping, panel, () => showGrouping(table));
  return table;
});

function showJoined(grouping, details) {
  const unnamed = grouping.joined - grouping.joinedKeys.length;
  const names = grouping.joinedKeys.map((key) => key.join(", ")).join("; ");
  details.hidden = !grouping.joined;
  details.querySelector("summary").textContent =
    grouping.small === null
      ? `Not shown, for want of a usable row: ${count(grouping.joined)}`
      : `“${nameOf(grouping, grouping.small)}” joins those too small to show, and any needed to conceal them`;
  details.querySelector("p").textContent = names + (unnamed ? `; and ${count(unnamed)} more.` : ".");
}

function showGrouping(table) {
  const { grouping, panel } = table;
  const page = table.show();
  panel.querySelector(".tally").replaceChildren(...tally(grouping));
  const thinned = panel.querySelector(".thinned");
  thinned.hidden = grouping.at.length === data.thresholds.length;
  thinned.textContent = `To keep this file small, this grouping has ${grouping.at.length} of the
    ${count(data.thresholds.length)} thresholds. It is shown at the nearest, ${labelOf(grouping)}.
    curves.parquet has them all.`;
  const crowded = grouping.keys.length > PAGE && grouping.keys.length <= MOST_POINTS;
  panel.querySelector(".overview").hidden = !crowded;
  if (crowded) draw(`${panel.id}-all`, overview(grouping));
  panel.querySelector(".pair").hidden = !page.length;
  if (!page.length) return;
  draw(`${panel.id}-forest`, forest(grouping, page, byId(`${panel.id}-forest`).clientWidth));
  draw(`${panel.id}-map`, verdictMap(grouping, page, byId(`${panel.id}-map`).clientWidth));
}

function tally(grouping) {
  const slot = slotOf(grouping),
    total = grouping.keys.length;
  const found = { useful: 0, harmful: 0, suspect: 0, uncertain: 0, unknown: 0 };
  for (let s = 0; s < total; s++) found[verdictOf(grouping, cellOf(grouping, s, state.model, slot))]++;
  const number = (verdict) => (found[verdict] ? count(found[verdict]) : "none");
  const harmful = `harmful in ${number("harmful")}`;
  return [
    `At ${labelOf(grouping)}, `,
    bold(named(data.models[state.model].name)),
    ` is useful in ${number("useful")} of ${count(total)}, `,
    found.harmful ? bold(harmful) : harmful,
    ` and uncertain in ${number("uncertain")}.`,
    grouping.joined ? " The small groups count as one here." : "",
    found.unknown ? ` There is no verdict for ${count(found.unknown)}.` : "",
    found.uncertain ? " Uncertain means that the data cannot tell." : "",
    found.suspect
      ? ` Worth a look: ${count(found.suspect)}, where the interval lies below 0. Among so many, that may be chance.`
      : "",
  ];
}

// Every stratum at once, since a page of the worst would give too dark a picture by itself.
function overview(grouping) {
  const slot = slotOf(grouping);
  const cell = (stratum) => cellOf(grouping, stratum, state.model, slot);
  const traces = Object.entries(MARKS).map(([verdict, { colour, symbol }]) => {
    const strata = indices(grouping.keys.length).filter((s) => verdictOf(grouping, cell(s)) === verdict);
    return {
      x: strata.map((s) => ownOf(grouping.rows, s)),
      y: scaled(strata.map((s) => grouping.gain[cell(s)])),
      mode: "markers",
      marker: { color: colour, symbol, size: 7 },
      opacity: verdict === "uncertain" ? 0.6 : 1,
      text: strata.map((s) => literal(nameOf(grouping, s))),
      hovertemplate: "%{text}: %{y}<extra></extra>",
    };
  });
  const tickvals = indices(10).flatMap((power) => [10 ** power, 2 * 10 ** power, 5 * 10 ** power]);
  return {
    title: `Gain of ${data.models[state.model].name} at ${labelOf(grouping)}, in all ${count(grouping.keys.length)}`,
    keys: Object.values(MARKS).filter((_, i) => traces[i].x.length),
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
  const ticktext = page.map((stratum) =>
    literal(nameOf(grouping, stratum), Math.max(Math.floor(width / 19), 10)),
  );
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
  const slot = slotOf(grouping);
  const cells = page.map((stratum) => cellOf(grouping, stratum, state.model, slot));
  const traces = Object.entries(MARKS).map(([verdict, { colour, symbol }]) => {
    const rows = indices(page.length).filter((row) => verdictOf(grouping, cells[row]) === verdict);
    const [x, low, high] = ["gain", "gain_low", "gain_high"].map((name) =>
      scaled(rows.map((row) => grouping[name][cells[row]])),
    );
    const label = (row) =>
      `${literal(nameOf(grouping, page[row]))}: ${withInterval(grouping, "gain", cells[row])}`;
    return {
      x,
      y: rows,
      mode: "markers",
      marker: { color: colour, symbol, size: 8 },
      error_x: errorBars(x, low, high, colour),
      text: rows.map(label),
      hoverinfo: "text",
    };
  });
  const everyone = 100 * data.curves[state.model].gain[grouping.at[slot]];
  const reference = { name: "All patients", colour: GREY, dash: "dash", width: 1.2 };
  traces.unshift({
    ...line([everyone, everyone], [-0.5, page.length], reference),
    hovertemplate: "",
    hoverinfo: "skip",
  });
  return {
    title: `Gain of ${data.models[state.model].name} at ${labelOf(grouping)}`,
    keys: [...Object.values(MARKS).filter((_, i) => traces[i + 1].y.length), reference],
    traces,
    layout: { ...rowLayout(grouping, page, width), xaxis: axis(`Gain, per 100 ${data.unit}`, WITH_ZERO) },
    height: rowsHeight(page),
  };
}

function verdictMap(grouping, page, width) {
  const codes = page.map((s) => [...rowOf(grouping.verdict, seriesOf(s, state.model), grouping.at.length)]);
  const x = scaled(thresholdsOf(grouping));
  const heat = {
    type: "heatmap",
    x,
    y: indices(page.length),
    ygap: 3,
    showscale: false,
    zmin: 0,
    zmax: 3,
    z: codes.map((row) => row.map((code) => (code < 0 ? null : code))),
    colorscale: VERDICTS.map((verdict, code) => [code / 3, fill(verdict)]),
    text: codes.map((row) => row.map((code) => VERDICT_NAMES[VERDICTS[code]] ?? "No verdict")),
    hovertemplate: "%{x}: %{text}<extra></extra>",
  };
  const layout = { ...thresholdLayout(), ...rowLayout(grouping, page, width) };
  layout.xaxis.showgrid = layout.yaxis.showgrid = false;
  if (x.length > 1) layout.xaxis.range[0] = Math.min(x[0], 100 * data.thresholds[state.at]);
  else Object.assign(layout.xaxis, { range: [x[0] - 0.5, x[0] + 0.5], tickvals: x });
  const keys = [...VERDICTS].reverse().map((v) => ({ name: VERDICT_NAMES[v], colour: fill(v), swatch: true }));
  if (codes.flat().includes(-1)) keys.push({ name: "No verdict", colour: GREY, sign: "□" });
  return { keys, traces: [heat], layout, height: rowsHeight(page) };
}

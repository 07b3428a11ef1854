// Is it getting worse?

const MOST_PERIOD_LABELS = 6;

const { periods } = data.trend ?? {};

// A stratum's own strata by period, in order of time: -1 where a period has none.
function periodsOf({ columns }, stratum) {
  const same = (other) => JSON.stringify(other.columns.slice(0, -1)) === JSON.stringify(columns);
  const dated = data.groupings.find((other) => other.dated && same(other));
  const strata = periods.map(() => -1);
  dated.parent.forEach((parent, s) => {
    if (parent === stratum && dated.period[s] >= 0) strata[dated.period[s]] = s;
  });
  return { dated, strata };
}

function showTrend() {
  const everyone = periodsOf(overall, 0);
  fillFindings(
    byId("trend-findings"),
    data.trend.findings.map((texts, m) => [m, texts[positionOf(everyone.dated)]]),
  );
  draw("trend", trendChart("All patients", everyone, byId("trend").clientWidth, data.breaches));
  showPeriods(byId("periods"), everyone);
  const { grouping, stratum } = state;
  byId("one-trend")?.toggleAttribute("hidden", grouping === overall);
  if (grouping === overall) return;
  const own = periodsOf(grouping, stratum);
  const isHere = ({ columns, name }) =>
    !columns.length || (String(columns) === String(grouping.columns) && name === grouping.names[stratum]);
  const width = byId("stratum-trend").clientWidth;
  draw("stratum-trend", trendChart(fullNameOf(grouping, stratum), own, width, data.breaches.filter(isHere)));
  showPeriods(byId("stratum-periods"), own);
}

// The days on which these breaches began, each once, with their places on the axis of periods.
function beginnings(breaches) {
  const inView = breaches.filter(({ place }) => place && periods.includes(place[0]));
  return [...new Map(inView.map(({ since, place }) => [since, periods.indexOf(place[0]) + place[1]]))];
}

function trendChart(name, { dated, strata }, width, breaches) {
  const position = positionOf(dated);
  const few = periods.length <= 30;
  const traces = data.models.flatMap((model, m) => {
    const cells = strata.map((s) => (s < 0 ? -1 : cellOf(dated, s, m, position)));
    const [centres, hasPoint, low, high] = gainsToDraw(dated, cells);
    const offset = (0.2 * (m - (data.models.length - 1) / 2)) / data.models.length;
    const x = indices(periods.length).map((i) => i + offset);
    const intervals = {
      x,
      y: centres,
      mode: "markers",
      marker: { opacity: 0 },
      error_y: errorBars(centres, low, high, few ? model.colour : `${model.colour}50`),
      text: cells.map((cell, i) => `${periods[i]}: ${withInterval(dated, "gain", cell)}`),
      hoverinfo: "text",
    };
    const points = centres.map((gain, i) => (hasPoint[i] ? gain : null));
    const marker = { color: model.colour, size: few ? 7 : 3 };
    const joined = line(x, points, { ...model, width: few ? 2 : 1.2 });
    return [intervals, { ...joined, mode: "lines+markers", marker, hovertemplate: "", hoverinfo: "skip" }];
  });
  const every = Math.ceil(periods.length / Math.min(MOST_PERIOD_LABELS, Math.floor(width / 90) || 1));
  const tickvals = indices(periods.length).filter((i) => i % every === 0);
  const ticktext = tickvals.map((i) => periods[i]);
  const empty = strata.every((stratum) => stratum < 0);
  const marks = beginnings(breaches);
  const dotted = { color: INK, width: 1.4, dash: "dot" };
  const label = { showarrow: false, yref: "paper", y: 1, xanchor: "right", yanchor: "top", textangle: -90 };
  return {
    title: `${name}, at ${labelOf(dated)}`,
    keys: data.models,
    traces,
    height: 300,
    layout: {
      xaxis: axis("", { tickvals, ticktext, range: [-0.5, periods.length - 0.5], showgrid: false }),
      yaxis: axis(`Gain, per 100 ${data.unit}`, { ...WITH_ZERO, range: trendRange(traces.filter((one) => one.error_y)) }),
      hovermode: "closest",
      shapes: marks.map(([, x]) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: dotted })),
      annotations: empty
        ? [{ text: "Too few patients in each period", showarrow: false, xref: "paper", yref: "paper" }]
        : marks.map(([text, x]) => ({ ...label, text, x })),
    },
  };
}

// Room for the usual interval. That of one thin period runs off the chart, rather than flatten it.
function trendRange(traces) {
  const arms = traces.flatMap(({ error_y }) => [...error_y.array, ...error_y.arrayminus]);
  const known = arms.filter((arm) => arm !== null).sort((a, b) => a - b);
  const most = 2.5 * (known[Math.floor(known.length / 2)] ?? 0);
  const ends = ({ y, error_y }) =>
    y.flatMap((gain, i) => [
      gain - Math.min(error_y.arrayminus[i], most),
      gain + Math.min(error_y.array[i], most),
    ]);
  return padded(traces.flatMap(ends));
}

// Models that scored different patients each have their own patients and event rate.
function showPeriods(table, { dated, strata }) {
  const position = positionOf(dated);
  const patients = (series) => [rounded(dated.rows[series]), rounded(dated.leftOut[series]), eventRateOf(dated, series)];
  const aboutPatients = [capital(data.unit), LEFT_OUT, EVENT_RATE];
  const own = (columns) => (data.differentRows ? columns : []);
  const shared = (columns) => (data.differentRows ? [] : columns);
  const headings = data.models.flatMap((model) => [named(`${model.name}: gain`), "Verdict", ...own(aboutPatients)]);
  const rows = strata
    .filter((s) => s >= 0)
    .map((s) => [
      dated.names[s],
      ...shared(patients(seriesOf(s, data.cohorts[0]?.models[0] ?? 0))),
      ...data.models.flatMap((_, m) => {
        const cell = cellOf(dated, s, m, position);
        return [withInterval(dated, "gain", cell), verdictCell(dated, cell), ...own(patients(seriesOf(s, m)))];
      }),
    ]);
  fillTable(table, ["Period", ...shared(aboutPatients), ...headings], rows);
}

// Is it getting worse?

const MOST_PERIOD_LABELS = 6;

// A stratum's own strata by period, in order of time: -1 where a period is absent or withheld.
function periodsOf(grouping, stratum) {
  const same = (key, start) => key.length === start.length + 1 && start.every((value, i) => value === key[i]);
  const datedOf = ({ columns }) =>
    data.groupings.find((other) => other.dated && same(other.columns, columns));
  const dated = datedOf(grouping),
    { periods } = datedOf(overall);
  const places = new Map();
  dated.keys.forEach((key, s) => {
    if (s !== dated.small && same(key, grouping.keys[stratum])) places.set(key.at(-1), s);
  });
  return { dated, periods, strata: periods.map((period) => places.get(period) ?? -1) };
}

function showTrend() {
  const everyone = periodsOf(overall, 0);
  draw("trend", trendChart("All patients", everyone, byId("trend").clientWidth));
  if (groupings.length) {
    const { grouping, stratum } = state;
    const width = byId("stratum-trend").clientWidth;
    draw("stratum-trend", trendChart(fullNameOf(grouping, stratum), periodsOf(grouping, stratum), width));
  }
  fillList(byId("trend-findings"), trendFindings(everyone));
  showPeriods(everyone);
}

function trendFindings({ dated, periods, strata }) {
  const shown = strata.filter((stratum) => stratum >= 0),
    slot = slotOf(dated);
  const withheld = periods.length - shown.length;
  const notes = withheld
    ? [[`${count(withheld)} of ${count(periods.length)} periods are not shown, for too few known outcomes.`]]
    : [];
  if (!shown.length) return notes;
  const findings = data.models.map((model, m) => {
    const cell = (stratum) => cellOf(dated, stratum, m, slot);
    const having = (verdict) => shown.filter((stratum) => verdictOf(dated, cell(stratum)) === verdict).length;
    const gain = (stratum) => `${withInterval(dated, "gain", cell(stratum))} in ${nameOf(dated, stratum)}`;
    return [
      bold(named(model.name)),
      `, at ${labelOf(dated)}, was useful in ${having("useful")} of ${count(shown.length)} periods and harmful in ` +
        `${having("harmful") || "none"}` +
        (having("suspect") ? `, with ${having("suspect")} worth a look` : "") +
        `. Its gain per 100 ${data.unit} was ${gain(shown[0])}` +
        (shown.length > 1 ? ` and ${gain(shown.at(-1))}.` : "."),
    ];
  });
  return [...findings, ...notes];
}

function trendChart(name, { dated, periods, strata }, width) {
  const slot = slotOf(dated);
  const traces = data.models.map((model, m) => {
    const [y, low, high] = ["gain", "gain_low", "gain_high"].map((column) =>
      scaled(strata.map((s) => (s < 0 ? NaN : dated[column][cellOf(dated, s, m, slot)]))),
    );
    const offset = (0.2 * (m - (data.models.length - 1) / 2)) / data.models.length;
    const few = periods.length <= 30;
    return {
      ...line(
        indices(periods.length).map((i) => i + offset),
        y,
        { ...model, width: few ? 2 : 1.2 },
      ),
      mode: "lines+markers",
      marker: { color: model.colour, size: few ? 7 : 3 },
      error_y: errorBars(y, low, high, few ? model.colour : `${model.colour}50`),
      text: periods,
      hovertemplate: `%{text}: %{y:.${data.places}f}`,
    };
  });
  const every = Math.ceil(periods.length / Math.min(MOST_PERIOD_LABELS, Math.floor(width / 90) || 1));
  const tickvals = indices(periods.length).filter((i) => i % every === 0);
  const ticktext = tickvals.map((i) => periods[i]);
  const empty = strata.every((stratum) => stratum < 0);
  return {
    title: `${name}, at ${labelOf(dated)}`,
    keys: data.models,
    traces,
    height: 300,
    layout: {
      xaxis: axis("", { tickvals, ticktext, range: [-0.5, periods.length - 0.5], showgrid: false }),
      yaxis: axis(`Gain, per 100 ${data.unit}`, { ...WITH_ZERO, range: trendRange(traces) }),
      hovermode: "closest",
      annotations: empty
        ? [{ text: "Too few patients in each period", showarrow: false, xref: "paper", yref: "paper" }]
        : [],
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

function showPeriods({ dated }) {
  const slot = slotOf(dated);
  const headings = data.models.flatMap((model) => [named(`${model.name}: gain`), "Verdict"]);
  const rows = indices(dated.keys.length).map((s) => [
    nameOf(dated, s),
    count(ownOf(dated.rows, s)),
    count(ownOf(dated.leftOut, s)),
    rate(ownOf(dated.prevalence, s)),
    ...data.models.flatMap((_, m) => {
      const cell = cellOf(dated, s, m, slot);
      return [withInterval(dated, "gain", cell), verdictCell(dated, cell)];
    }),
  ]);
  fillTable(byId("periods"), ["Period", capital(data.unit), "Left out", "Event rate", ...headings], rows);
}

// At what threshold? The decision curve in its four views, and the table under it.

// Each cohort of models, which scored the same patients, has a treat-all of its own.
function treatAllOf({ models }) {
  if (data.cohorts.length === 1) return TREAT_ALL;
  const name = `${data.treatAll}, for ${models.map((m) => data.models[m].name).join(" and ")}`;
  return { ...data.models[models[0]], name, dash: "dot", width: 1.6 };
}

const percents = scaled(data.thresholds);

// The workload, as rows that are flagged or as alerts that fire.
const IMPACT = data.silenced
  ? {
      per: 100,
      format: (share) => fixed(share * 100, data.places - 1),
      flagged: "alerts",
      found: "events caught",
      yTitle: `Per 100 ${data.unit}`,
      reading: `The solid line is the workload: the alerts that fire in 100 ${data.unit}. The broken line is
        the events that they catch.`,
    }
  : {
      per: 1000,
      format: per1000,
      flagged: "flagged",
      found: "flagged and truly ill",
      yTitle: `${capital(data.unit)}, per 1,000`,
      reading: `The solid line is the workload: how many of 1,000 ${data.unit} the model flags. The broken line is
        how many of those are truly ill.`,
    };

function benefitView(column, range) {
  const zeros = percents.map(() => 0);
  const traces = [
    line(percents, zeros, TREAT_NONE),
    ...data.cohorts.map((cohort) => line(percents, scaled(cohort[column]), treatAllOf(cohort))),
    ...data.models.map((model, m) => banded(percents, (name) => data.curves[m][name], column, model)).reverse().flat(),
  ];
  return { traces, keys: [...data.models, ...data.cohorts.map(treatAllOf), TREAT_NONE], range };
}

// Widened where the reader's threshold, or the interval of a lone point, would fall off the chart.
function rangeOf(view, column) {
  const ends = data.thresholds.length > 1 ? [""] : ["_low", "_high", ""];
  const here = data.models.flatMap((_, m) => ends.map((end) => data.curves[m][column + end]?.[state.at]));
  return including(data.limits[view], here);
}

const VIEWS = {
  benefit: () => ({
    title: "Decision curve",
    yTitle: `Net benefit, per 100 ${data.unit}`,
    reading: `Higher is better: net benefit is the ${data.events} found, less a charge for each needless intervention.
      A model is worth using where its line and its band lie above both ${data.treatingAll} and ${data.treatingNone}.`,
    ...benefitView("net_benefit", rangeOf("benefit", "net_benefit")),
  }),
  standardized: () => ({
    title: "Standardized net benefit",
    yTitle: "Percent of a perfect model's net benefit",
    reading: `100% is a model that finds every ${data.case} with no needless intervention, and 0% is ${data.treatingNone}.
      This scale suits comparisons between outcomes or places with different event rates.`,
    ...benefitView("standardized_net_benefit", rangeOf("standardized", "standardized_net_benefit")),
  }),
  avoided: () => {
    const lines = data.models.map((_, m) => scaled(data.curves[m].interventions_avoided));
    return {
      title: "Interventions avoided",
      yTitle: `Avoided, per 100 ${data.unit}`,
      reading: `The needless interventions that a model saves against ${data.treatingAll}, after a charge for each ${data.case} it misses.
        Use this view when ${data.treatingAll} is today's practice: above 0, the model is better.`,
      traces: [
        line(
          percents,
          percents.map(() => 0),
          TREAT_ALL,
        ),
        ...lines.map((y, m) => line(percents, y, data.models[m])),
      ],
      keys: [...data.models, TREAT_ALL],
      range: rangeOf("avoided", "interventions_avoided"),
    };
  },
  impact: () => {
    const lines = data.models.flatMap((model, m) => [
      [data.curves[m].flagged, { ...model, name: `${model.name}: ${IMPACT.flagged}` }],
      [data.curves[m].found, { ...model, name: `${model.name}: ${IMPACT.found}`, dash: "dash" }],
    ]);
    const traces = lines.map(([shares, style]) => line(percents, scaled(shares, IMPACT.per), style));
    return {
      title: "Clinical impact",
      yTitle: IMPACT.yTitle,
      reading: `${IMPACT.reading} The gap between them is the needless interventions.`,
      traces,
      keys: lines.map(([, style]) => style),
      range: [0, 1.05 * largest(traces.flatMap((trace) => trace.y)) || 1],
    };
  },
};

// The same thresholds along the top, as costs.
function addCostAxis(chart) {
  const [first, last] = thresholdRange();
  const most = byId("curve").clientWidth < 500 ? 6 : 11;
  const steps = [0.001, 0.01, 0.1, 1, 10].flatMap((power) => [power, 2 * power, 5 * power]);
  const step = steps.find((size) => (last - first) / size <= most);
  const ticks = indices(most + 1).map((i) => Number(short((Math.ceil(first / step) + i) * step)));
  const tickvals = ticks.filter((tick) => tick > 0 && tick < 100 && tick <= last + 1e-9);
  const ticktext = tickvals
    .map((t) => (100 - t) / t)
    .map((r) => (r >= 10 ? count(Math.round(r)) : short(r, 2)));
  chart.layout.xaxis.dtick = step;
  chart.layout.margin = { l: 52, r: 18, t: 46, b: 44 };
  chart.layout.xaxis2 = axis(`Needless interventions that one missed ${data.case} is worth`, {
    overlaying: "x",
    side: "top",
    range: [first, last],
    tickvals,
    ticktext,
    ticks: "outside",
    showgrid: false,
  });
  // Plotly draws only the axes that have a trace.
  chart.traces.push({ x: [first], y: [null], xaxis: "x2", hoverinfo: "skip" });
  return chart;
}

function showCurve() {
  const { title, yTitle, reading, traces, keys, range } = VIEWS[state.view]();
  byId("curve").nextElementSibling.textContent = reading;
  const layout = thresholdLayout(yTitle, range);
  draw("curve", addCostAxis({ title, traces, layout, keys: [...keys, yourThreshold()], height: 420 }));
  showChoices();
}

// Each cohort's models stand beside the two plain choices among the same patients.
function showChoices() {
  const impact = {
    flagged: capital(IMPACT.flagged),
    found: `${capital(data.case)}s found`,
    missed: `${capital(data.case)}s missed`,
    needless: "Needless interventions",
  };
  const now = (values) => values?.[state.at] ?? NaN;
  const row = (name, rule, figures) => [
    named(name),
    ...(data.hasRules ? [element("td", { className: "rule" }, rule)] : []),
    ...Object.keys(impact).map((column) => IMPACT.format(now(figures[column]))),
    per100(now(figures.net_benefit)),
    figures.gain ? withInterval(figures, "gain", state.at) : "",
    ...(data.limited ? [] : [figures.gain ? per100(now(figures.interventions_avoided)) : ""]),
  ];
  const zeros = percents.map(() => 0);
  const groups = data.cohorts.map((cohort) => {
    const { name } = treatAllOf(cohort);
    const nobody = { flagged: zeros, found: zeros, needless: zeros, missed: cohort.prevalence, net_benefit: zeros };
    return [
      ...cohort.models.map((m) => row(data.models[m].name, data.models[m].at[state.at].rule, data.curves[m])),
      row(name, "", cohort),
      row(data.treatNone + name.slice(data.treatAll.length), "", nobody),
    ];
  });
  const headings = [
    ...["Choice", ...(data.hasRules ? ["Rule"] : [])],
    ...Object.values(impact).map((heading) => `${heading} per\u00a0${count(IMPACT.per)}`),
    ...["Net benefit per\u00a0100", "Gain per\u00a0100"],
    ...(data.limited ? [] : ["Net interventions avoided per\u00a0100"]),
  ];
  fillTable(byId("choices"), headings, groups.flat());
  let first = 0;
  for (const group of groups.slice(0, -1)) byId("choices").tBodies[0].rows[(first += group.length)].className = "cohort";
}

// A closer look at one stratum: its curve, its calibration and its predicted risks.

const MOST_OPTIONS = 2000; // in the list of strata; the table's search reaches the rest
const FEWEST_FOR_A_LINE = 500; // patients; with fewer, joining the calibration's points draws only noise

function choose(grouping, stratum) {
  Object.assign(state, { grouping, stratum });
  if (grouping === overall) return;
  const listed = indices(Math.min(grouping.names.length, MOST_OPTIONS));
  if (stratum >= MOST_OPTIONS) listed.push(stratum);
  document.querySelectorAll("select.stratum").forEach((list) => {
    list.replaceChildren(...listed.map((s) => new Option(grouping.names[s], s)));
    if (grouping.names.length > MOST_OPTIONS) {
      list.append(element("option", { disabled: true }, "Search the table for the others"));
    }
    list.value = stratum;
  });
  document.querySelectorAll("select.grouping").forEach((list) => (list.value = groupings.indexOf(grouping)));
}

function lookCloser(grouping, stratum, model) {
  state.model = model;
  byId("models").querySelectorAll("input")[model].checked = true;
  choose(grouping, stratum);
  byId("strata").querySelector("details").open = true;
  showAll();
  byId("detail").scrollIntoView();
  byId("detail").querySelector("h3").focus({ preventScroll: true });
}

function showDetail() {
  const { grouping, stratum } = state;
  const model = data.models[state.model];
  const cell = cellOf(grouping, stratum, state.model, positionOf(grouping));
  byId("detail-name").textContent = fullNameOf(grouping, stratum);
  const rows = ownOf(grouping.rows, stratum);
  const events = eventRateOf(grouping, seriesOf(stratum, state.model));
  const figures = [
    `${rounded(rows)} ${data.unit}, with ${data.silenced ? `${events} events per 100` : `an event rate of ${events}`}. `,
    `At ${labelOf(grouping)}, the gain of `,
    bold(named(model.name)),
    ` per 100 ${data.unit} is ${withInterval(grouping, "gain", cell)}. `,
  ];
  byId("detail-text").replaceChildren(...(rows > 0 ? figures : []), bold(`${verdictText(grouping, cell)}.`));
  byId("within").hidden = grouping === overall;
  if (grouping !== overall) {
    showModels(grouping, stratum);
    byId("stratum-curve").parentElement.hidden = !(rows > 0);
    draw("stratum-curve", stratumCurve(grouping, stratum, model));
  }
  const calibrated = grouping.calibration && !model.marker && rows > 0;
  byId("no-calibration").hidden = Boolean(grouping.calibration) || model.marker;
  byId("calibration-pair").hidden = !calibrated;
  if (!calibrated) return;
  draw("calibration", calibrationChart(grouping, stratum, model));
  draw("distribution", distributionChart(grouping, stratum, model));
}

// The paired difference is kept only for the starting threshold.
function showModels(grouping, stratum) {
  const paired = grouping.difference && state.at === data.start;
  const reference = data.comparison?.reference;
  const rows = data.models.map((model, m) => {
    const series = seriesOf(stratum, m),
      cell = cellOf(grouping, stratum, m, positionOf(grouping));
    const difference = paired ? [m === reference ? "" : withInterval(grouping, "difference", series)] : [];
    const figures = [rounded(grouping.rows[series]), fixed(grouping.auroc[series], 2)];
    return [
      named(model.name),
      verdictCell(grouping, cell),
      withInterval(grouping, "gain", cell),
      ...difference,
      ...figures,
    ];
  });
  const against = paired ? [named(`Difference from ${data.models[reference].name}`)] : [];
  fillTable(
    byId("stratum-models"),
    ["Model", "Verdict", "Gain", ...against, capital(data.unit), "AUROC"],
    rows,
  );
}

function stratumCurve(grouping, stratum, model) {
  const x = scaled(thresholdsOf(grouping));
  const column = (name, m = state.model) => rowOf(grouping[name], seriesOf(stratum, m), x.length);
  // Only the models of the same patients may stand beside this model's treat-all.
  const cohort = data.cohorts.find(({ models }) => models.includes(state.model));
  const others = (cohort?.models ?? []).filter((m) => m !== state.model);
  const thin = (m) => ({ ...data.models[m], name: `${data.models[m].name} here`, width: 1.4 });
  const own = { ...model, name: `${model.name} here` };
  const everyone = { ...model, name: `${model.name} in all patients`, dash: "dot", width: 1.8 };
  const treatAll = { ...TREAT_ALL, name: `${data.treatAll} here` };
  const treatAllLine = scaled(column("treat_all"));
  const range = including(rowOf(grouping.limits, stratum, 2), [column("net_benefit")[positionOf(grouping)]]);
  return {
    keys: [own, ...others.map(thin), everyone, treatAll, TREAT_NONE],
    traces: [
      line(
        percents,
        percents.map(() => 0),
        TREAT_NONE,
      ),
      line(x, treatAllLine, treatAll),
      line(percents, scaled(data.curves[state.model].net_benefit), everyone),
      ...others.map((m) => line(x, scaled(column("net_benefit", m)), thin(m))),
      ...banded(x, column, "net_benefit", own),
    ],
    layout: thresholdLayout(`Net benefit, per 100 ${data.unit}`, range),
  };
}

function binsOf({ calibration }, stratum) {
  return (name) => scaled(rowOf(calibration[name], seriesOf(stratum, state.model), calibration.width));
}

function calibrationChart(grouping, stratum, model) {
  const points = (column, style) => ({
    ...line(column("predicted"), column("observed"), style),
    mode: "lines+markers",
    connectgaps: true,
    cliponaxis: false,
    marker: { color: style.colour, size: 6 },
    hovertemplate: "predicted %{x}, observed %{y}<extra></extra>",
  });
  const column = binsOf(grouping, stratum);
  const own = { ...model, name: grouping.names[stratum], width: 2 };
  const everyone = { name: "All patients", colour: PALE, width: 1.4 };
  const perfect = { name: "Perfect", colour: INK, dash: "dash", width: 1 };
  const [observed, low, high] = ["", "_low", "_high"].map((end) => column(`observed${end}`));
  const centres = observed.map((risk, bin) => risk ?? (low[bin] === null ? null : (low[bin] + high[bin]) / 2));
  const error_y = errorBars(centres, low, high, model.colour);
  const intervals = { x: column("predicted"), y: centres, mode: "markers", marker: { opacity: 0 }, hoverinfo: "skip" };
  const mode = ownOf(grouping.rows, stratum) < FEWEST_FOR_A_LINE ? "markers" : "lines+markers";
  const traces = [{ ...intervals, error_y }, { ...points(column, own), mode }];
  const compared = grouping !== overall && overall.calibration;
  if (compared) traces.unshift(points(binsOf(overall, 0), everyone));
  const top = 100 * Math.max(ownOf(grouping.calibration.top, stratum), compared ? ownOf(compared.top, 0) : 0);
  const scale = () => ({ range: [0, top], ticksuffix: "%" });
  return {
    keys: compared ? [own, everyone, perfect] : [own, perfect],
    traces: [{ ...line([0, top], [0, top], perfect), hovertemplate: "", hoverinfo: "skip" }, ...traces],
    layout: {
      xaxis: axis("Predicted risk", scale()),
      yaxis: axis("Observed risk", scale()),
      hovermode: "closest",
    },
  };
}

function distributionChart(grouping, stratum, model) {
  const column = binsOf(grouping, stratum);
  const bins = grouping.calibration.bins[state.model];
  const ticktext = bins.map(([from, to]) => `${short(100 * from)}–${short(100 * to)}%`);
  const keys = [
    { name: capital(data.withTheEvent), colour: model.colour, swatch: true, column: "events" },
    { name: `Other ${data.scored}`, colour: PALE, swatch: true, column: "others" },
  ];
  const x = indices(bins.length);
  return {
    keys,
    traces: keys.map((key) => ({
      type: "bar",
      x,
      y: column(key.column).slice(0, x.length),
      marker: { color: key.colour },
      hovertemplate: "%{y}<extra></extra>",
    })),
    layout: {
      xaxis: axis("Predicted risk", {
        tickvals: x,
        ticktext,
        tickangle: -45,
        showgrid: false,
        automargin: true,
      }),
      yaxis: axis("Share of each", { ticksuffix: "%", rangemode: "tozero" }),
    },
  };
}

// How many alerts, and how early? Only with --silence.

const LETTER = { width: 7, height: 13 }; // pixels

const chosenOf = (own) => [own.chosen[state.at]].filter((point) => point >= 0);
const marked = (own) => [...chosenOf(own), ...own.listed.map(({ point }) => point)];

function showAlerts() {
  fillFindings(
    byId("alert-findings"),
    data.alerts.map(({ at }, m) => [m, at[state.at]]),
  );
  data.alerts.forEach(({ chosen }, m) => {
    document
      .querySelectorAll(`#cutoffs-${m} tbody tr`)
      .forEach((row) => row.setAttribute("aria-current", Number(row.dataset.point) === chosen[state.at]));
  });
  const reviews = data.cohorts.map((cohort) => ({
    ...treatAllOf(cohort),
    x: 100 * cohort.flagged[0],
    y: (100 * cohort.found[0]) / cohort.prevalence[0],
  }));
  // A good model fires a hundredth of the alerts of reviewing everyone, hence the logarithms.
  const rates = data.alerts.flatMap((own) => marked(own).map((point) => 100 * own.rate[point]));
  const logs = [...rates, ...reviews.map(({ x }) => x || 100)].map(Math.log10);
  const range = [Math.min(...logs) - 0.35, Math.max(...logs) + 0.2];
  const tickvals = indices(8).flatMap((power) => [1, 3].map((digit) => Number(`${digit}e${power - 3}`)));
  const ticks = { tickvals, ticktext: tickvals.map(count) };
  const xaxis = () => axis(`Alerts per 100 ${data.unit}`, { type: "log", range, ...ticks });
  const ring = { name: "Chosen", colour: INK, sign: "◯" };
  const pixels = { x: (byId("caught").clientWidth - 70) / (range[1] - range[0]), y: (HEIGHT - 52) / 1.17 };
  draw("caught", {
    keys: [...data.models, ...reviews.map((everyone) => ({ ...everyone, sign: "◆" })), ring],
    traces: [
      ...reviews.map(({ x, y, colour }) => ({
        x: [x],
        y: [y],
        mode: "markers",
        marker: { color: colour, symbol: "diamond", size: 11 },
        hovertemplate: `${data.treatAll}: %{x:.1f} alerts, %{y:.1f}<extra></extra>`,
      })),
      ...data.alerts.flatMap((own, m) => [
        { ...cutoffLine(m, "share", 100, "% caught"), ...cutoffLabels(m, pixels) },
        chosenRing(own, "share", 100),
      ]),
    ],
    layout: {
      xaxis: xaxis(),
      yaxis: axis("Events caught", { range: [-7, 110], ticksuffix: "%" }),
      hovermode: "closest",
    },
  });
  draw("leads", {
    keys: [...data.models, ring],
    traces: data.alerts.flatMap((own, m) => [
      band(scaled(own.rate), scaled(own.lead_time_q1, 1), scaled(own.lead_time_q3, 1), data.models[m].colour),
      cutoffLine(m, "lead_time", 1, " hours"),
      chosenRing(own, "lead_time", 1),
    ]),
    layout: {
      xaxis: xaxis(),
      yaxis: axis("Hours before the event", { rangemode: "tozero" }),
      hovermode: "closest",
    },
  });
}

function cutoffLine(m, column, scale, unit) {
  const [own, model] = [data.alerts[m], data.models[m]];
  const listed = new Set(marked(own));
  const y = scaled(own[column], scale);
  return {
    ...line(scaled(own.rate), y, { ...model, width: 2 }),
    mode: "lines+markers",
    marker: { color: model.colour, size: own.labels.map((_, point) => (listed.has(point) ? 7 : 0)), opacity: 1 },
    hovertext: own.labels.map((label, point) => `${literal(model.name)} ${label}: ${fixed(y[point], 1)}${unit}`),
    hovertemplate: "%{hovertext}, %{x:.1f} alerts<extra></extra>",
  };
}

// The chosen cut-off has its label, and so has each listed one that there is room for.
function cutoffLabels(m, pixels) {
  const [own, model] = [data.alerts[m], data.models[m]];
  const apart = (a, b) =>
    Math.abs(Math.log10(own.rate[a] / own.rate[b])) * pixels.x > LETTER.width * (own.labels[a].length + 1) ||
    Math.abs(own.share[a] - own.share[b]) * pixels.y > LETTER.height;
  const labelled = [];
  for (const point of marked(own)) if (labelled.every((other) => apart(point, other))) labelled.push(point);
  return {
    mode: "lines+markers+text",
    text: own.labels.map((label, point) => (labelled.includes(point) ? label : "")),
    textposition: m % 2 ? "bottom right" : "top left", // two models' curves often lie close
    textfont: { color: model.colour },
  };
}

function chosenRing(own, column, scale) {
  const points = chosenOf(own);
  return {
    x: scaled(points.map((point) => own.rate[point])),
    y: scaled(
      points.map((point) => own[column][point]),
      scale,
    ),
    mode: "markers",
    marker: { color: INK, symbol: "circle-open", size: 15, line: { width: 2 } },
    hoverinfo: "skip",
    cliponaxis: false,
  };
}

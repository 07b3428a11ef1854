// Which model?

function showDifference() {
  const { at, lines, limits, reference } = data.comparison;
  document.querySelectorAll(".best").forEach((line) => (line.textContent = at[state.at].best));
  const { ranking, apart } = at[state.at];
  const findings = (places) => places.map(({ model, text }) => [model, text]);
  fillFindings(byId("ranking"), findings(ranking));
  fillFindings(byId("unranked").querySelector("ul"), findings(apart));
  byId("unranked").hidden = !apart.length;
  const others = indices(data.models.length).filter((m) => m !== reference);
  const level = { ...data.models[reference], width: 1.6 };
  const zero = line(
    percents,
    percents.map(() => 0),
    level,
  );
  // More than a few bands would hide each other, and the ranking has the intervals.
  const drawn = (m) =>
    banded(percents, (name) => lines[m][name], "difference", data.models[m]).slice(others.length > 3 ? 1 : 0);
  const here = others.map((m) => lines[m].difference[state.at]);
  draw("difference", {
    keys: [...others.map((m) => data.models[m]), level, yourThreshold()],
    traces: [zero, ...others.flatMap(drawn)],
    layout: thresholdLayout(`Difference, per 100 ${data.unit}`, including(limits, here)),
  });
}

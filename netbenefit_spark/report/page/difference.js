// Which model?

function showDifference() {
  fillList(
    byId("pairs"),
    data.pairs.map((pair) => [pair.at[state.at]]),
  );
  const traces = data.pairs.flatMap((pair) => banded(percents, (name) => pair[name], "difference", pair));
  // Near a threshold of 1 a single false positive outweighs all else, so it sets no limit.
  const last = Math.max(0.8, data.reach, data.thresholds[state.at]);
  const seen = (values) => inRange(scaled(values)).filter((_, i) => data.thresholds[i] <= last);
  const values = data.pairs.flatMap((pair) =>
    [pair.difference, pair.difference_low, pair.difference_high].flatMap(seen),
  );
  draw("difference", {
    keys: [...data.pairs, yourThreshold()],
    traces,
    layout: thresholdLayout(`Difference, per 100 ${data.unit}`, padded(values), WITH_ZERO),
  });
}

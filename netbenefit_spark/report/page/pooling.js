// What can a new site expect?

function showPooling() {
  fillFindings(
    byId("new-site"),
    data.pooled.map((pooled, m) => [m, pooled.at[state.at]]),
  );
  const model = data.models[state.model],
    pooled = data.pooled[state.model];
  const low = scaled(pooled.new_site_gain_low),
    high = scaled(pooled.new_site_gain_high);
  const typical = { ...model, name: "Typical site" };
  const range = including(pooled.limits, [
    pooled.new_site_gain_low[state.at],
    pooled.new_site_gain_high[state.at],
  ]);
  draw("pooled", {
    title: `Gain of ${model.name} at the typical site, and at a new one`,
    keys: [typical, { name: "A new site", colour: `${model.colour}30`, swatch: true }, yourThreshold()],
    traces: [
      band(percents, low, high, model.colour, 0.14),
      ...banded(percents, (name) => pooled[name], "gain", typical),
    ],
    layout: thresholdLayout(`Gain, per 100 ${data.unit}`, range, WITH_ZERO),
  });
}

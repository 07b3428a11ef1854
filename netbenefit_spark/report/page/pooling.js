// What can a new site expect?

function showPooling() {
  const findings = data.models.map((model, m) => [
    bold(named(model.name), ": "),
    data.pooled[m].at[state.at],
  ]);
  fillList(byId("new-site"), findings);
  const model = data.models[state.model],
    pooled = data.pooled[state.model];
  const low = scaled(pooled.new_site_gain_low),
    high = scaled(pooled.new_site_gain_high);
  const typical = { ...model, name: "Typical site" };
  const top = largest(inRange(high));
  const bottom = Math.min(Math.max(smallest(inRange(low)), -1.5 * top || -Infinity), low[state.at]);
  draw("pooled", {
    title: `Gain of ${model.name} at the typical site, and at a new one`,
    keys: [typical, { name: "A new site", colour: `${model.colour}30`, swatch: true }, yourThreshold()],
    traces: [
      band(percents, low, high, model.colour, 0.14),
      ...banded(percents, (name) => pooled[name], "gain", typical),
    ],
    layout: thresholdLayout(`Gain, per 100 ${data.unit}`, padded([bottom, top]), WITH_ZERO),
  });
}

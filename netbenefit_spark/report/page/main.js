// The controls, and what they set going.

function showControls() {
  const label = data.labels[state.at];
  document.querySelectorAll(".threshold").forEach((place) => (place.textContent = label));
  byId("preference").textContent = data.preferences[state.at];
  byId("threshold").value = state.at;
  byId("threshold").setAttribute("aria-valuetext", `${label}: ${data.preferences[state.at]}`);
  byId("reset").disabled = state.at === data.start;
}

function showAll() {
  showVerdicts();
  showCurve();
  tables.forEach(showGrouping);
  showDetail();
  if (data.pooled) showPooling();
  if (data.pairs.length) showDifference();
  if (byId("trends")) showTrend();
}

function setThreshold(at) {
  state.at = at;
  const ratio = data.costRatios[at];
  byId("cost-ratio").value = Number.isNaN(ratio) ? "" : ratio >= 100 ? Math.round(ratio) : short(ratio, 3);
  byId("snapped").textContent = "";
  showControls();
  showAll();
}

// The page has figures only for the thresholds that were analysed, and says when it takes another.
function setCostRatio() {
  const ratio = byId("cost-ratio").valueAsNumber;
  if (!(ratio > 0)) {
    byId("snapped").textContent = `Give a number above 0. The page stays at ${data.labels[state.at]}.`;
    return;
  }
  const wanted = 1 / (1 + ratio);
  state.at = nearest(data.thresholds, wanted);
  const exact = Math.abs(data.thresholds[state.at] - wanted) < 1e-9;
  byId("snapped").textContent = exact
    ? ""
    : `That is a threshold of ${short(100 * wanted, 3)}%. The nearest that was analysed is ` +
      `${data.labels[state.at]}, where ${data.preferences[state.at]}.`;
  showControls();
  showAll();
}

function onChange(id, action) {
  byId(id).addEventListener("change", ({ target }) => {
    action(target);
    showAll();
  });
}

// The most harmed stratum, or else the one with most to show.
function chooseFirst(grouping) {
  const size = (stratum) => (stratum === grouping.small ? 0 : ownOf(grouping.rows, stratum));
  const biggest = indices(grouping.keys.length).reduce((best, s) => (size(s) > size(best) ? s : best));
  choose(grouping, strataWith("harmful", grouping, state.model)[0] ?? biggest);
}

function setPrinting(printing) {
  document.documentElement.classList.toggle("printing", printing);
  showAll();
  if (window.Plotly) [...waiting.keys()].forEach(drawNow);
}

byId("threshold").addEventListener("input", ({ target }) => setThreshold(target.valueAsNumber));
byId("cost-ratio").addEventListener("change", setCostRatio);
byId("reset").addEventListener("click", () => {
  setThreshold(data.start);
  byId("threshold").focus();
});
onChange("views", ({ value }) => (state.view = value));
onChange("whole", ({ checked }) => (state.whole = checked));
onChange("models", ({ value }) => (state.model = Number(value)));
onChange("grouping", ({ value }) => chooseFirst(groupings[value]));
onChange("stratum", ({ value }) => (state.stratum = Number(value)));
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
addEventListener("resize", showAll);

byId("threshold").disabled = byId("cost-ratio").disabled = data.thresholds.length === 1;
byId("grouping").append(...groupings.map(({ columns }, i) => new Option(columns.join(" and "), i)));
if (groupings.length) chooseFirst(groupings[0]);
setThreshold(data.start);

// The controls, and what they set going.

function showControls() {
  const label = data.labels[state.at];
  document.querySelectorAll(".threshold").forEach((place) => (place.textContent = label));
  byId("threshold").value = state.at;
  byId("threshold").setAttribute("aria-valuetext", `${label}: ${data.preferences[state.at]}`);
}

function showAll() {
  showVerdicts();
  if (data.alerts) showAlerts();
  showCurve();
  showGroupings();
  showDetail();
  if (data.pooled) showPooling();
  if (data.comparison) showDifference();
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

// "9", "1,5" or the odds "1:9". NaN for what could mean two things, as "1,000" and "9:1" could.
function costRatioIn(text) {
  const typed = text
    .normalize("NFKC")
    .trim()
    .replace(/^1\s*(:|to)\s*/, "");
  const isNumber = /^\d*[.,]?\d+$/.test(typed) && !/^[1-9]\d{0,2},\d{3}$/.test(typed);
  return isNumber ? Number(typed.replace(",", ".")) : NaN;
}

// The page has figures only for the thresholds that were analysed, and says when it takes another.
function setCostRatio() {
  const ratio = costRatioIn(byId("cost-ratio").value);
  if (!(ratio > 0)) {
    byId("snapped").textContent =
      `Give one number above 0, such as 9 or 1.5. The page stays at ${data.labels[state.at]}.`;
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

function onChange(selector, action) {
  const changed = ({ target }) => (action(target), showAll());
  document.querySelectorAll(selector).forEach((control) => control.addEventListener("change", changed));
}

// The most harmed stratum, or else the one with most to show.
function chooseFirst(grouping) {
  const [worst] = worstFirst(grouping, state.model);
  const harmed = verdictOf(grouping, cellOf(grouping, worst, state.model, positionOf(grouping))) === "harmful";
  const size = (stratum) => ownOf(grouping.rows, stratum) || 0;
  const biggest = indices(grouping.names.length).reduce((best, s) => (size(s) > size(best) ? s : best));
  choose(grouping, harmed ? worst : biggest);
}

function setPrinting(printing) {
  document.documentElement.classList.toggle("printing", printing);
  showAll();
  drawAllNow();
}

byId("threshold").addEventListener("input", ({ target }) => setThreshold(target.valueAsNumber));
// As it is typed. Waiting until the reader leaves the box would move the page under the next click.
byId("cost-ratio").addEventListener("input", setCostRatio);
byId("reset").addEventListener("click", () => {
  setThreshold(data.start);
  byId("threshold").focus();
});
onChange("#views", ({ value }) => (state.view = value));
onChange("#whole", ({ checked }) => (state.whole = checked));
onChange("#models", ({ value }) => (state.model = Number(value)));
onChange("select.grouping", ({ value }) => chooseFirst(groupings[value]));
onChange("select.stratum", ({ value }) => choose(state.grouping, Number(value)));
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
addEventListener("resize", showAll);
// A chart in a closed fold has no width yet.
document.querySelectorAll("details").forEach((fold) => fold.addEventListener("toggle", showAll));

byId("threshold").disabled = byId("cost-ratio").disabled = data.thresholds.length === 1;
const withStrata = groupings.filter(({ names }) => names.length);
document.querySelectorAll("select.grouping").forEach((list) => {
  list.append(...withStrata.map((one) => new Option(one.columns.join(" and "), groupings.indexOf(one))));
});
if (withStrata.length) chooseFirst(withStrata[0]);
document.documentElement.classList.add("scripted");
setThreshold(data.start);

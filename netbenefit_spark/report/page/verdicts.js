// Should we use this model?

const MOST_HARMS_NAMED = 5;

function showVerdicts() {
  document.querySelectorAll(".card").forEach((card, model) => {
    const now = data.models[model].at[state.at];
    const harms = groupings.flatMap((grouping) => harmsIn(grouping, model));
    card.dataset.verdict = now.verdict;
    const caveat = now.verdict === "useful" && harms.length ? ", but not everywhere" : "";
    card.querySelector(".answer").textContent = now.answer + caveat;
    card.querySelector(".text").textContent = now.text;
    card.querySelector(".harms").replaceChildren(...harms, suspectsNote(model));
    card.querySelector(".strip").replaceChildren(...strip(model));
  });
}

function harmsIn(grouping, model) {
  const harmed = strataWith("harmful", grouping, model);
  if (!harmed.length) return [];
  const links = harmed.slice(0, MOST_HARMS_NAMED).map((stratum) => stratumLink(grouping, stratum, model));
  const rest = harmed.length - links.length;
  const elsewhere = grouping.at[slotOf(grouping)] === state.at ? "" : ` at ${labelOf(grouping)}`;
  return [
    element(
      "p",
      {},
      bold(`Harmful${elsewhere}`),
      ` for ${grouping.columns.join(" and ")} `,
      ...links.flatMap((link, i) => (i ? ["; ", link] : [link])),
      rest ? ` and ${count(rest)} more` : "",
      ` (${count(harmed.length)} of ${count(grouping.keys.length)}).`,
    ),
  ];
}

function suspectsNote(model) {
  const number = groupings.flatMap((grouping) => strataWith("suspect", grouping, model)).length;
  const are = number === 1 ? "group below is" : "groups below are";
  return number ? `${count(number)} ${are} worth a look, though that may be chance.` : "";
}

// The verdict along the slider's own scale.
function strip(model) {
  const verdicts = data.models[model].at.map((now) => now.verdict);
  if (verdicts.length === 1) return [];
  const starts = indices(verdicts.length).filter((i) => verdicts[i] !== verdicts[i - 1]);
  const cells = starts.map((start, run) => {
    const cell = element("i", { className: verdicts[start] });
    cell.style.flexGrow = (starts[run + 1] ?? verdicts.length) - start;
    return cell;
  });
  const here = element("i", { className: "here" });
  here.style.left = `${(100 * (state.at + 0.5)) / verdicts.length}%`;
  const ends = [data.labels[0], "threshold", data.labels.at(-1)].map((text) => element("span", {}, text));
  return [
    element("div", { className: "cells" }, ...cells),
    here,
    element("div", { className: "ends" }, ...ends),
  ];
}

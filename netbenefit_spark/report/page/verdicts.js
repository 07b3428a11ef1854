// Should we use this model?

const MOST_HARMS_NAMED = 5;

function showVerdicts() {
  document.querySelectorAll(".card").forEach((card, model) => {
    const now = data.models[model].at[state.at];
    card.dataset.verdict = now.verdict;
    card.querySelector(".answer").textContent = now.answer;
    card.querySelector(".text").textContent = now.text;
    card.querySelector(".harms").replaceChildren(...groupings.flatMap((g) => harmsIn(g, model)));
    card.querySelector(".strip").replaceChildren(...strip(model));
  });
}

function harmsIn(grouping, model) {
  const slot = slotOf(grouping);
  const isHarmed = (stratum) => verdictOf(grouping, cellOf(grouping, stratum, model, slot)) === "harmful";
  const harmed = worstFirst(grouping, model).filter(isHarmed);
  if (!harmed.length) return [];
  const links = harmed.slice(0, MOST_HARMS_NAMED).map((stratum) => stratumLink(grouping, stratum));
  const rest = harmed.length - links.length;
  const elsewhere = grouping.at[slot] === state.at ? "" : ` at ${labelOf(grouping)}`;
  return [
    element(
      "p", {}, bold(`Harmful${elsewhere}`),
      ` in ${count(harmed.length)} of ${count(grouping.keys.length)} by ${grouping.columns.join(" and ")}: `,
      ...links.flatMap((link, i) => (i ? ["; ", link] : [link])),
      rest ? ` and ${count(rest)} more.` : ".",
    ),
  ];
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
  return [element("div", { className: "cells" }, ...cells), here, element("div", { className: "ends" }, ...ends)];
}

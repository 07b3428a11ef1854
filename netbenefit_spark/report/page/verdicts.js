// Should we use this model?

function showVerdicts() {
  document.querySelectorAll(".card").forEach((card, model) => {
    const now = data.models[model].at[state.at];
    card.dataset.verdict = now.verdict;
    card.querySelector(".answer").textContent = now.answer;
    card.querySelector(".text").textContent = now.text;
    card
      .querySelector(".harms")
      .replaceChildren(...now.harms.map((harm) => harmLine(harm, model)), now.suspects);
  });
  document.querySelectorAll(".here").forEach((mark) => (mark.style.left = `${data.positions[state.at]}%`));
  byId("other-threshold")?.toggleAttribute("hidden", state.at === data.start);
}

function harmLine({ lead, columns, grouping: at, strata, tail }, model) {
  const grouping = data.groupings[at];
  const link = (stratum) =>
    grouping.dated ? named(grouping.names[stratum]) : stratumLink(grouping, stratum, model);
  const names = strata.flatMap((stratum, i) => (i ? ["; ", link(stratum)] : [link(stratum)]));
  return element("p", {}, bold(lead), ` for ${columns} `, ...names, tail);
}

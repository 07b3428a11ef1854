// A grouping's table: its search, order and page decide which rows the charts beside it show.

const PAGE = 15,
  LONG_PAGE = 500;

function columnsOf(grouping) {
  const figure = (heading, values, place, format) => ({
    heading,
    value: (stratum, cell) => values[place(stratum, cell)],
    text: (stratum, cell) => format(values[place(stratum, cell)]),
  });
  const gain = (heading, columns, place) => ({
    heading,
    value: (stratum, cell) => centreOf(columns, "gain", place(stratum, cell)),
    text: (stratum, cell) => withInterval(columns, "gain", place(stratum, cell)),
  });
  const ofStratum = (stratum) => stratum;
  const ofCell = (_, cell) => cell;
  const ofModel = (stratum) => seriesOf(stratum, state.model);
  const twoPlaces = (value) => fixed(value, 2);
  return [
    { heading: grouping.columns.join(", "), value: ofStratum, text: (s) => stratumLink(grouping, s) },
    { heading: "Verdict", text: (_, cell) => verdictCell(grouping, cell) },
    gain("Gain", grouping, ofCell),
    grouping.shrunken && gain("Pooled gain", grouping.shrunken, (s) => (state.at === data.start ? ofModel(s) : -1)),
    figure("Net benefit", grouping.net_benefit, ofCell, per100),
    figure(capital(data.unit), grouping.rows, ofModel, rounded),
    grouping.capacity_cost && figure("Capacity's cost", grouping.capacity_cost, ofCell, per100),
    grouping.leftOut.some((rows) => rows > data.smallCount) && figure(LEFT_OUT, grouping.leftOut, ofModel, rounded),
    { ...figure(EVENT_RATE, grouping.prevalence, ofModel), text: (s) => eventRateOf(grouping, ofModel(s)) },
    grouping.auroc.some(Number.isFinite) && figure("AUROC", grouping.auroc, ofModel, twoPlaces),
    grouping.observedExpected.some(Number.isFinite) &&
      figure("O:E", grouping.observedExpected, ofModel, twoPlaces),
  ].filter(Boolean);
}

const PLAIN_LETTERS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i" };

// The words of a name or a search, without case, accents or punctuation. A sign, as in <18, is a word.
function wordsOf(text) {
  const plain = text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{M}|['’]/gu, "")
    .replace("≤", "<=")
    .replace("≥", ">=");
  return plain.replace(/[ßæœøłđı]/g, (letter) => PLAIN_LETTERS[letter]).match(/[\p{L}\p{N}+]+|[<>=]+/gu) ?? [];
}

// 0 for the very name. More where only a word, its start or its middle matches. Infinity for none.
function mismatch(name, query) {
  if (!query.length || name.join(" ") === query.join(" ")) return 0;
  const tests = [
    (word, part) => word === part,
    (word, part) => word.startsWith(part),
    (word, part) => word.includes(part),
  ];
  const ranks = query.map((part) => tests.findIndex((test) => name.some((word) => test(word, part))));
  return ranks.includes(-1) ? Infinity : 1 + largest(ranks);
}

class StrataTable {
  constructor(grouping, panel, changed) {
    Object.assign(this, { grouping, panel, sort: 1, direction: 1, query: [], first: 0, size: PAGE });
    this.table = byId(`${panel.id}-table`);
    this.columns = columnsOf(grouping);
    this.names = grouping.names.map(wordsOf);
    const on = (target, event, action) => target.addEventListener(event, () => (action(), changed()));
    const search = panel.querySelector("input");
    on(search, "input", () => Object.assign(this, { query: wordsOf(search.value), first: 0 }));
    on(panel.querySelector(".previous"), "click", () => (this.first -= this.size));
    on(panel.querySelector(".next"), "click", () => (this.first += this.size));
    on(panel.querySelector(".more"), "click", () =>
      Object.assign(this, { size: this.size === PAGE ? LONG_PAGE : PAGE, first: 0 }),
    );
    // The headings are made once, so that one keeps the keyboard's focus as it sorts.
    const buttons = this.columns.map(({ heading }, sort) => {
      const button = element("button", { type: "button" }, heading);
      on(button, "click", () =>
        Object.assign(this, { direction: sort === this.sort ? -this.direction : 1, sort, first: 0 }),
      );
      return button;
    });
    fillTable(this.table, buttons, []);
    panel.querySelector(".buttons").hidden = grouping.names.length <= PAGE;
  }

  ordered(cellAt) {
    const { value } = this.columns[this.sort];
    const distance = this.names.map((name) => mismatch(name, this.query));
    const strata = worstFirst(this.grouping, state.model).filter((s) => distance[s] < Infinity);
    const key = (stratum) => this.direction * value(stratum, cellAt(stratum));
    if (value) strata.sort((a, b) => Number.isNaN(key(a)) - Number.isNaN(key(b)) || key(a) - key(b));
    else if (this.direction < 0) strata.reverse();
    return strata.sort((a, b) => distance[a] - distance[b]);
  }

  // Returns the strata of the page.
  show() {
    const { grouping, panel } = this;
    const position = positionOf(grouping);
    const cellAt = (stratum) => cellOf(grouping, stratum, state.model, position);
    const found = this.ordered(cellAt);
    const page = found.slice(this.first, this.first + this.size);
    const rows = page.map((s) => tableRow(this.columns.map((column) => column.text(s, cellAt(s)))));
    this.table.querySelector("tbody").replaceChildren(...rows);
    this.table.querySelectorAll("thead th").forEach((heading, i) => {
      const order = this.direction > 0 ? "ascending" : "descending";
      heading.setAttribute("aria-sort", i === this.sort ? order : "none");
    });
    panel.querySelector(".shown").textContent = this.position(page.length, found.length);
    panel.querySelector(".previous").disabled = this.first === 0;
    panel.querySelector(".next").disabled = this.first + this.size >= found.length;
    const longer = grouping.names.length > LONG_PAGE ? `Show ${LONG_PAGE}` : "Show all";
    panel.querySelector(".more").textContent = this.size === PAGE ? longer : `Show ${PAGE}`;
    return page;
  }

  position(shown, found) {
    if (!found) return "No match. Small groups are not named.";
    const worst = this.sort === 1 && this.direction > 0 ? ", worst first" : "";
    const order = this.query.length ? ", best match first" : worst;
    return `${count(this.first + 1)} to ${count(this.first + shown)} of ${count(found)}${order}.`;
  }
}

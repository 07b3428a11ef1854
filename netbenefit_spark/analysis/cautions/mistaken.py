"""A likely mistake in the input, and the strata from which it withholds verdicts and advice."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from netbenefit_spark.arrays import Bools, Floats
from netbenefit_spark.counts.tally import Key, Tally
from netbenefit_spark.study.study import Grouping

# The words of the `reason` column. Each has the cause, and the setting that settles it.
_LEAD, _OR = "likely mistake in the input: ", ", or --as-meant if the input is right"
OUTCOME_NAME = (
    f"{_LEAD}the outcome's name says that 1 means no event. Give --event 0 if so, or else --event 1"
)
ALL_EVENTS = f"{_LEAD}every row has the event. Give --unmatched non-event if rows were lost{_OR}"
REVERSED = (
    f"{_LEAD}the score ranks patients backwards. Give 1 minus it with --column, the other label "
    f"as --event{_OR}"
)
TOO_HIGH = (
    f"{_LEAD}the score predicts many times the events that there are. Mend the labels, give a "
    f"score that is no risk as --marker{_OR}"
)
TOO_LOW = (
    f"{_LEAD}the score predicts far fewer events than there are. Give --prevalence for a "
    f"case-control sample, --unmatched or --maturity if the labels favour events{_OR}"
)
CODE = f"{_LEAD}a value of the marker seems a code for missing. Make it null with --column{_OR}"
TWO_SIDED = (
    f"{_LEAD}a two-sided rule on the marker is credibly better than one cut-off. Give its "
    f"distance from normal with --column{_OR}"
)
IN_A_PART = f"{_LEAD}these rows mix in strata that show one. Leave those out with --where{_OR}"
IN_AN_OUTAGE = (
    "some of these rows are in doubt, for a sudden change in the event rate or one score for many. "
    "Mend the data or, if they are right, accept the breach with netbenefit check --accept"
)
MISTAKES = (
    OUTCOME_NAME,
    ALL_EVENTS,
    REVERSED,
    TOO_HIGH,
    TOO_LOW,
    CODE,
    TWO_SIDED,
    IN_A_PART,
    IN_AN_OUTAGE,
)


@dataclass(frozen=True)
class Mistake:
    model: int
    reason: str  # one of MISTAKES
    text: str  # the evidence, and what to write instead. An outage has its own notice, and none
    by: Grouping = ()
    keys: tuple[Key, ...] = ((),)  # the strata that show the mistake. By default, all rows as one
    sways_mixtures: bool = False  # so much that all rows, and other groupings, are in doubt too
    thresholds: Floats | None = field(default=None, compare=False)  # None stands for all

    @property
    def strata(self) -> tuple[dict[str, str], ...]:
        return tuple(dict(zip(self.by, key, strict=True)) for key in self.keys)

    def applies_at(self, thresholds: Floats) -> Bools:
        return np.isin(thresholds, thresholds if self.thresholds is None else self.thresholds)

    def holds_in(self, tally: Tally) -> Bools:
        """Return the strata that show the mistake, and their parts, such as a site's months."""
        if not set(self.by) <= set(tally.columns):
            return np.zeros(len(tally.keys), bool)
        positions, keys = list(map(tally.columns.index, self.by)), set(self.keys)
        return np.array([tuple(key[at] for at in positions) in keys for key in tally.keys], bool)

    def sways(self, tally: Tally) -> Bools:
        """Return the other strata that may hold a notable share of the mistaken rows."""
        if not self.sways_mixtures or set(self.by) <= set(tally.columns):
            return np.zeros(len(tally.keys), bool)
        shared = [column for column in self.by if column in tally.columns]
        keys = tuple(tuple(key[self.by.index(column)] for column in shared) for key in self.keys)
        return Mistake(self.model, self.reason, self.text, tuple(shared), keys).holds_in(tally)


def withheld(mistakes: Sequence[Mistake], tally: Tally, thresholds: Floats) -> dict[str, Bools]:
    """Return, by reason, what has no verdict: (stratum, threshold)."""
    found: dict[str, Bools] = {}
    own = [(mistake, mistake.reason, mistake.holds_in(tally)) for mistake in mistakes]
    mixed = [
        (m, m.reason if m.reason == IN_AN_OUTAGE else IN_A_PART, m.sways(tally)) for m in mistakes
    ]
    for mistake, reason, strata in own + mixed:
        if (where := strata[:, None] & mistake.applies_at(thresholds)).any():
            found[reason] = where | found.get(reason, False)
    return found


def in_words(model: str, evidence: str, where: str = "") -> str:
    return (
        f"Likely mistake in the input{where}: {evidence} If the input is right, give --as-meant "
        f'"{model}" to get the verdict and the advice.'
    )


def as_derived_marker(name: str, column: str, ending: str, sql: str) -> str:
    """Return the flags that put `sql`, with {x} for the marker's column, in the marker's place."""
    # In double quotes, a shell would run what stands between backticks.
    quoted, mark = (
        (column, '"') if re.fullmatch(r"[A-Za-z_][\w.]*", column) else (f"`{column}`", "'")
    )
    derived = re.sub(r"\W+", "_", name).strip("_") + ending
    return f"--column {mark}{derived}={sql.format(x=quoted)}{mark} --marker {derived}"

"""The strata that a report lists, and how their counts are rounded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.estimation.clusters import (
    by_group,
    fewest_patients,
    tables_of_patients,
)
from netbenefit_spark.analysis.rounding_rule import EXACT, RoundingRule
from netbenefit_spark.arrays import Bools, Floats, Ints
from netbenefit_spark.counts.tables import model_table
from netbenefit_spark.counts.tally import Key, Tally
from netbenefit_spark.report.disclosure.families import families
from netbenefit_spark.report.disclosure.rounding import Rounding
from netbenefit_spark.report.patients import models_share_patients


@dataclass(frozen=True)
class Shown:
    tally: Tally  # with every stratum, listed or not
    listed: Ints  # the positions of the strata that the report has
    too_few: Bools  # by (stratum, model): the model scored some patients there, but too few to show
    rounding: Rounding

    @cached_property
    def keys(self) -> list[Key]:
        return [self.tally.keys[at] for at in self.listed]

    @cached_property
    def names(self) -> list[str]:
        return [", ".join(key) or "All patients" for key in self.keys]

    @property
    def has_unlisted(self) -> bool:
        return len(self.listed) < len(self.tally.keys)

    @property
    def rule(self) -> RoundingRule:
        return self.rounding.rule


def shown_groupings(analysis: Analysis, rule: RoundingRule) -> list[Shown]:
    """Return each grouping, starting with all patients. The list is empty for too small a study."""
    overall, *others = analysis.tallies
    # Two models' exact figures would differ by just the patients that one of the models lacks.
    first = shown_of(analysis, overall, rule, exact=models_share_patients(analysis))
    return [first, *(shown_of(analysis, t, rule) for t in others)] if first.keys else []


def shown_of(analysis: Analysis, tally: Tally, rule: RoundingRule, exact: bool = False) -> Shown:
    """With `exact`, the `rule` only chooses the strata."""
    fewest, tables = max(rule.fewest, 1), list(map(model_table, range(len(analysis.study.scores))))
    patients = _patients(tally, tables_of_patients(analysis.study)).max(axis=1)
    # A stratum whose rows were all left out has no outcome to give away, and may show an outage.
    listed = (patients >= fewest) | ((patients == 0) & (tally.rows_excluded() >= fewest))
    scored, rows = _patients(tally, tables), np.column_stack(list(map(tally.rows, tables)))
    too_few = (scored > 0) & (scored < fewest)
    siblings = families(analysis.analysed, tally), np.zeros(len(rows), np.int64)
    rounding = Rounding(EXACT if exact else rule, siblings, rows[..., None], too_few[..., None])
    return Shown(tally, np.flatnonzero(listed), too_few, rounding)


def _patients(tally: Tally, tables: list[str]) -> Floats:
    """Return a lower bound on the patients, by (stratum, table)."""
    return np.column_stack([fewest_patients(by_group(tally.tables[table])) for table in tables])

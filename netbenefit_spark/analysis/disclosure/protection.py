"""Deciding what a report may show."""

from itertools import combinations

from netbenefit_spark.analysis.clusters import by_group, fewest_patients, tables_of_patients
from netbenefit_spark.analysis.disclosure.joining import (
    join_what_subtraction_gives,
    join_within_parents,
)
from netbenefit_spark.analysis.disclosure.levels import Level, cells_of, level_of, of_one_model
from netbenefit_spark.analysis.disclosure.shown import Shown, shown_of, with_unscored_rows
from netbenefit_spark.analysis.disclosure.suppression import suppress
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.tally import model_table, unscored_table
from netbenefit_spark.study.names import PERIOD
from netbenefit_spark.study.study import Grouping


def protect(counts: Counts, fewest: int) -> list[Shown]:
    """Return each grouping with no stratum of under `fewest` patients, nor a way to one.

    Return none if the whole study is that small.
    """
    study, (cells, weight) = counts.study, cells_of(counts)
    tables, implied = tables_of_patients(study), _implied(study.asked_groupings)
    published, others = (
        [level_of(counts.tally(one), tables, max(fewest, 1), cells, weight) for one in some]
        for some in (study.groupings, implied)
    )
    if not published[0].large.all():
        return []
    known = [level for level in published + others if set(level.tally.columns) <= set(cells)]
    guarded = [level for level in published if level in known]
    unknown = [level for level in published if level not in known]
    models = list(map(model_table, range(len(study.scores))))
    if fewest > 1:
        join_within_parents(known, models)
        _protect_patients(guarded, unknown)
        join_what_subtraction_gives(guarded)
    by_model = [published] * len(study.scores)
    for model, table in enumerate(models):
        if fewest > 1 and 0 < published[0].tally.rows(table) != published[0].tally.rows():
            own = dict(zip(guarded, of_one_model(guarded, table), strict=True))
            own_unknown = {level: of_one_model([level], table)[0] for level in unknown}
            _protect_patients(list(own.values()), list(own_unknown.values()))
            by_model[model] = [(own | own_unknown)[level] for level in published]
    by_columns = {level.tally.columns: level for level in published}
    undated = {
        level: by_columns[columns[:-1]] if study.period and PERIOD in columns else None
        for columns, level in by_columns.items()
    }
    groupings = [
        shown_of(level, own, undated[level], known if level in known else [])
        for level, *own in zip(published, *by_model, strict=True)
    ]
    for model in range(len(models)) if study.pairs else ():
        if _differs_by_small_strata(published, model):
            groupings = [with_unscored_rows(shown, study, model) for shown in groupings]
    return groupings


def _differs_by_small_strata(levels: list[Level], model: int) -> bool:
    """Whether a model lacks only a few patients, and some of them are in a small stratum."""
    table = unscored_table(model)
    (patients,) = fewest_patients(by_group(levels[0].tally.tables[table]))
    return patients < levels[0].fewest and any(
        one.tally.rows(table)[one.small].any() for one in levels
    )


def _protect_patients(guarded: list[Level], unknown: list[Level]) -> None:
    """A grouping whose nesting in the others is `unknown` might give any small stratum away."""
    suppress(guarded)
    if any(level.small.any() for level in guarded + unknown):
        for level in unknown:
            level.hidden[:] = True


def _implied(groupings: list[Grouping]) -> list[Grouping]:
    """Return the groupings within which small strata are best joined, though they are not shown.

    Those are hospital, for hospital,sex; and the columns that two groupings share.
    """
    shared = (
        tuple(name for name in one if name in other) for one, other in combinations(groupings, 2)
    )
    found = {frozenset(one): one for one in (*shared, *(one[:-1] for one in groupings))}
    return [one for names, one in found.items() if one and names not in map(frozenset, groupings)]

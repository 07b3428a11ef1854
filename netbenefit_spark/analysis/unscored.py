"""Rows that a model did not score, and the two ways to read them: left out, or as no alert."""

from collections.abc import Iterable

import numpy as np

from netbenefit_spark.arrays import Floats, Ints, ratio
from netbenefit_spark.counting.cells import ROWS, Cells
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.row_counts import Reason
from netbenefit_spark.counting.tally import Tally, model_table, unscored_table
from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.study import Study

_FEWEST_UNSCORED = 10  # a smaller stratum may lack every score by chance


def in_use_table(model: int) -> str:
    """The unscored rows that lie where the model is in use."""
    return f"unscored_in_use:{model}"


def no_alert_table(model: int) -> str:
    """The model's table, with unscored rows below every threshold."""
    return f"no_alert:{model}"


def judged_table(options: Options, model: int) -> str:
    return no_alert_table(model) if options.missing_score == "no-alert" else model_table(model)


def with_no_alerts(tally: Tally, study: Study, options: Options) -> Tally:
    """Add each model's `no_alert_table`. By default it takes only rows where it is in use."""
    added = unscored_table if options.missing_score == "no-alert" else in_use_table
    for model in range(len(study.models)):
        cells = tally.tables[model_table(model)].plus(tally.tables[added(model)])
        tally = tally.with_tables({no_alert_table(model): cells}, like=model_table(model))
    return tally


def with_rows_in_use(counts: Counts) -> Counts:
    """Add each model's `in_use_table`. It is not in use in a stratum where it scored no row."""
    for model in range(len(counts.study.models)):
        counts = _with_rows_in_use(counts, model)
    return counts


def _with_rows_in_use(counts: Counts, model: int) -> Counts:
    in_use = {tally.columns: _in_use(tally, counts.study, model) for tally in counts.tallies}
    # Age bands do not show which hospitals lack the model, but the hospitals bound the total.
    most = np.min([_by_status(cells) for cells in in_use.values()], axis=0)

    def added(tally: Tally) -> Tally:
        cells = _thinned(in_use[tally.columns], most)
        return tally.with_tables({in_use_table(model): cells}, like=unscored_table(model))

    return counts.changed(added)


def _in_use(tally: Tally, study: Study, model: int) -> Cells:
    cells = tally.tables[unscored_table(model)]
    if not len(cells):
        return cells
    scored, unscored = tally.rows(model_table(model)), tally.rows(unscored_table(model))
    absent = np.zeros(len(tally.keys), bool)
    for grouping in study.groupings:
        if set(grouping) <= set(tally.columns):
            parent = _parents(tally, grouping)
            none, many = np.bincount(parent, scored) == 0, np.bincount(parent, unscored)
            absent |= (none & (many >= _FEWEST_UNSCORED))[parent]
    return cells.where(~absent[cells.coordinates()[0]])


def _parents(tally: Tally, grouping: tuple[str, ...]) -> Ints:
    positions, numbers = list(map(tally.columns.index, grouping)), dict[object, int]()
    keys = (tuple(key[at] for at in positions) for key in tally.keys)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _by_status(cells: Cells) -> Floats:
    rows = cells.sums.get(ROWS, np.zeros(0))
    return np.bincount(cells.coordinates()[3], rows, cells.shape.statuses).astype(float)


def _thinned(cells: Cells, most: Floats) -> Cells:
    """Keep the same share of the rows everywhere, so that each status has the `most` given."""
    if (_by_status(cells) <= most).all():
        return cells
    status, rows = cells.coordinates()[3], cells.sums[ROWS]
    kept = np.zeros_like(rows)
    for one, share in enumerate(np.nan_to_num(ratio(most, _by_status(cells)))):
        its = status == one
        kept[its] = np.diff(np.rint(rows[its].cumsum() * share), prepend=0)
    sums = {name: values * kept / rows for name, values in cells.sums.items()} | {ROWS: kept}
    return Cells(cells.shape, cells.index, sums).where(kept > 0)


def rows_of_unknown_outcome(counts: Counts) -> int:
    """Return the unscored rows that counts format 1 left out for every model."""
    reasons = Reason.missing_score, Reason.invalid_score
    return sum(int(counts.tallies[0].rows_excluded(reason).sum()) for reason in reasons)


def check_no_alert(counts: Counts, options: Options) -> None:
    if options.missing_score == "no-alert" and rows_of_unknown_outcome(counts):
        raise UsageError(
            "--missing-score no-alert needs the outcomes of unscored rows, which release 0.1.0 "
            "did not count. Count the table again."
        )


def rows_left_out(counts: Counts, options: Options) -> dict[str, int]:
    """Return the rows that no figure rests on, by reason."""
    left_out = counts.rows_excluded
    if options.missing_score == "no-alert":
        taken = int(counts.tallies[0].rows().sum()) - counts.rows_used
        for reason in (Reason.invalid_score.name, Reason.missing_score.name):
            some = min(taken, left_out.get(reason, 0))
            left_out[reason], taken = left_out.get(reason, 0) - some, taken - some
    return {reason: rows for reason, rows in left_out.items() if rows}


def unscored_columns(tally: Tally, options: Options, model: int) -> dict[str, Ints]:
    """Return, by stratum, the rows that are left out for this model, and those that it missed."""
    unscored = tally.rows(unscored_table(model))
    return {
        "rows_excluded": tally.rows_excluded() + unscored * (options.missing_score != "no-alert"),
        "rows_unscored": unscored,
        "events_unscored": tally.event_rows(unscored_table(model)),
    }


def left_out_in_use(tally: Tally, options: Options, models: Iterable[int]) -> tuple[Ints, Ints]:
    """Return the rows left out and the rows used, by stratum, for the model that lost most.

    A model's absence from a whole stratum is no loss, unless every one of the `models` is absent.
    """
    usable, unscored = tally.rows(), np.zeros(len(tally.keys), np.int64)
    if options.missing_score != "no-alert":
        scored = {model: tally.rows(model_table(model)) > 0 for model in models}
        lost = np.max([tally.rows(in_use_table(m)) * some for m, some in scored.items()], axis=0)
        unscored = np.where(np.any(list(scored.values()), axis=0), lost, usable)
    return tally.rows_excluded() + unscored, usable - unscored

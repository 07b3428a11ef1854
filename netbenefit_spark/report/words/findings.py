"""What the strata show, in words, for each threshold. The page only picks among them."""

import numpy as np

from netbenefit_spark.report.packing import Json
from netbenefit_spark.report.theme import HARMFUL, SUSPECT, UNCERTAIN, UNKNOWN, USEFUL, VERDICTS
from netbenefit_spark.report.views import View
from netbenefit_spark.report.words.sentences import Wording, capitalized, percent

_MOST_NAMED = 5
_MOST_LISTED = 15
_SUSPECT = "Worth a look means that the interval lies below 0; among so many, that may be chance."
_NOT_JUDGED = "Groups too small to show are judged only in the full tables."


def with_harms(answer: Json, views: list[View], model: int, threshold: float) -> Json:
    """Add the strata that a model harms to its `answer` for all patients."""
    harms, suspects = [], 0
    for at, view in enumerate(views[1:], 1):
        position = view.position(threshold)
        verdict = view.verdict[:, model, position]
        suspects += int((verdict == SUSPECT).sum()) * (not view.dated)
        if HARMFUL not in verdict:
            continue
        harmed = view.worst_first(model, position)[: (verdict == HARMFUL).sum()].tolist()
        if view.dated:
            harmed = _not_explained(views, view, harmed, model, threshold)
        if harmed:
            elsewhere = f" at {percent(view.thresholds[position])}" * bool(
                view.thresholds[position] != threshold
            )
            more = f" and {len(harmed) - _MOST_NAMED:,} more" * (len(harmed) > _MOST_NAMED)
            harms.append(
                {
                    "lead": f"Harmful{elsewhere}",
                    "columns": " and ".join(view.columns),
                    "grouping": at,
                    "strata": harmed[:_MOST_NAMED],
                    "tail": f"{more} ({len(harmed):,} of {len(verdict):,}).",
                }
            )
    are = "group is" if suspects == 1 else "groups are"
    return answer | {
        "answer": answer["answer"]
        + ", but not everywhere" * (answer["verdict"] == "useful" and bool(harms)),
        "harms": harms,
        "suspects": f"{suspects:,} {are} worth a look, though that may be chance." * bool(suspects),
    }


def undated_of(views: list[View], dated: View) -> View:
    return next(view for view in views if not view.dated and view.columns == dated.columns[:-1])


def _not_explained(
    views: list[View], dated: View, harmed: list[int], model: int, threshold: float
) -> list[int]:
    """Leave out the periods of a stratum that is harmed on the whole."""
    parent = undated_of(views, dated)
    strata = np.flatnonzero(parent.verdict[:, model, parent.position(threshold)] == HARMFUL)
    known = {parent.shown.keys[at] for at in strata}
    return [at for at in harmed if dated.shown.keys[at][:-1] not in known]


def verdicts_counted(view: View, model: int, position: int) -> str:
    """Name only the verdicts that occur: the page cannot vouch that no stratum is harmed."""
    found = np.bincount(view.verdict[:, model, position], minlength=len(VERDICTS))
    said = [
        f"{VERDICTS[verdict].name.lower()} in {found[verdict]:,}"
        for verdict in (HARMFUL, SUSPECT, USEFUL, UNCERTAIN, UNKNOWN)
        if found[verdict]
    ]
    return ", ".join(said)


def tally(view: View, model: int, position: int) -> str:
    verdict, at = view.verdict[:, model, position], percent(view.thresholds[position])
    if not len(verdict):
        return _NOT_JUDGED
    groups = f"{len(verdict):,} group{'s' * (len(verdict) > 1)}"
    said = [
        f"At {at}, of {groups}: {verdicts_counted(view, model, position)}.",
        "Uncertain means that the data cannot tell." * (UNCERTAIN in verdict),
        _SUSPECT * (SUSPECT in verdict),
        _NOT_JUDGED * view.shown.has_unlisted,
    ]
    return " ".join(filter(None, said))


def worst_strata(view: View, model: int, threshold: float, words: Wording) -> list[Json]:
    """Return the rows of the table that stands where scripts cannot run."""
    position, rows = view.position(threshold), []
    for at in view.worst_first(model, position)[:_MOST_LISTED].tolist():
        cell = at, model, position
        verdict = VERDICTS[view.verdict[cell]]
        rows.append(
            {
                "name": view.shown.names[at],
                "key": verdict.key,
                "verdict": capitalized(view.note[cell] or verdict.name),
                "gain": gain_of(view, cell, words),
            }
        )
    return rows


def gain_of(view: View, cell: tuple[int, int, int], words: Wording) -> str:
    return words.estimate(*(view.figures[name][cell] for name in ("gain", "gain_low", "gain_high")))

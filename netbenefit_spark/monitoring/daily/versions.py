"""Which model took over from which, so that a new version is held to the one that it replaced."""

from dataclasses import replace

import numpy as np

from netbenefit_spark.arrays import Floats, Ints
from netbenefit_spark.monitoring.daily.table import AT_THE_CUTOFF, Daily

_FEWEST_SCORES = 10  # on each side of a handover


def with_predecessors(daily: Daily) -> Daily:
    """Give each model the days of those that it replaced, and leave a replaced model none.

    The new total `source` has the position of the model that each day is of, or -1.
    """
    scored = np.nan_to_num(daily["scored"])
    source = np.broadcast_to(np.arange(len(daily.models))[:, None], scored.shape).copy()
    last = np.where(scored > 0, np.arange(len(daily.days)), -1).max(axis=2)
    stopped = (last >= 0) & (last < last.max(axis=1, keepdims=True))
    for stratum, model in sorted(np.argwhere(stopped).tolist(), key=lambda at: last[tuple(at)]):
        own, line = scored[stratum], source[stratum]
        if (heir := heir_of(daily.models, own, model, last[stratum, model] + 1)) is not None:
            in_line = np.take_along_axis(own, line[model][None].clip(0), axis=0)[0] > 0
            line[heir] = np.where(in_line & (line[model] >= 0), line[model], line[heir])
            line[model] = -1
    moved = ("scored", *AT_THE_CUTOFF) if stopped.any() else ()
    inherited = {name: _taken(daily[name], source) for name in moved}
    return replace(daily, values={**daily.values, **inherited, "source": source.astype(np.float64)})


def heir_of(models: list[str], scored: Floats, model: int, day: int) -> int | None:
    """Return the model that goes on from `day`, and that began or resumed later than `model`.

    `scored` is one stratum's, by (model, day). With names such as sepsis/2, it is another sepsis.
    """
    family = models[model].rpartition("/")[0]
    head_start = (scored[model, :day] * (scored[:, :day] == 0)).sum(axis=1)
    could_be = np.array([name.rpartition("/")[0] == family for name in models])
    could_be &= np.minimum(head_start, scored[:, day:].sum(axis=1)) >= _FEWEST_SCORES
    return int(np.argmax(head_start * could_be)) if could_be.any() else None


def _taken(values: Floats, source: Ints) -> Floats:
    return np.where(source < 0, np.nan, np.take_along_axis(values, source.clip(0), axis=1))

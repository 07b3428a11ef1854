"""Whether the events that match no prediction are the ones that the models miss."""

import math

import numpy as np

from netbenefit_spark.monitoring.daily.totals import Totals

_FEWEST, _LEAST_SHARE = 20, 0.2  # of the events
_STANDARD_ERRORS = 3
_MOST = 0.8


def are_predicted(totals: Totals, matched: int, unmatched: int) -> bool:
    """Whether each risk model predicts too many events, by about the share that is `unmatched`.

    The model may then be wrong, or the join. The data cannot tell which.
    """
    events = matched + unmatched
    if unmatched < max(_FEWEST, _LEAST_SHARE * events) or not matched:
        return False
    predicted = totals.predicted.sum(axis=2)
    seen = np.nansum(totals.daily.of_strata("events"), axis=1)
    if not (seen[0] and predicted.size and predicted[:, 0].all()):
        return False
    excess, lost = np.log(predicted[:, 0] / seen[0]), math.log(events / matched)
    is_credible = excess > _STANDARD_ERRORS / math.sqrt(matched)
    # Lost keys thin all strata. If one with most events lacks none, the model is off elsewhere.
    is_spared = (seen >= _MOST * seen[0]) & (predicted < seen * math.exp(lost / 2)).any(axis=0)
    return bool(not is_spared[1:].any() and (is_credible & (abs(excess - lost) < lost / 2)).all())

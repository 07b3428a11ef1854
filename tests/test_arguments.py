"""A wrong type for any argument of any public function gets a message that names it."""

import inspect
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from tests.tables import BINARY, TIMED, random_table

TABLE = random_table(0)
COUNTS = nb.count(TABLE, **BINARY, thresholds="0.1,0.2")
CELLS = {"tp": 30, "fp": 40, "fn": 10, "tn": 200}
CALLS = {
    nb.count: {"data": TABLE, **BINARY},
    **{function: {"counts": COUNTS} for function in (nb.curves, nb.summary, nb.comparisons)},
    nb.analyze: {"counts": COUNTS},
    nb.run: {"data": TABLE, **BINARY},
    nb.calibration: {"counts": COUNTS},
    nb.decisions: {"counts": COUNTS, "cost_ratio": 9},
    nb.disparities: {"counts": COUNTS, "cost_ratio": 9},
    nb.plot_disparities: {"disparities": nb.disparities(COUNTS, cost_ratio=9)},
    nb.remedies: {"counts": COUNTS, "cost_ratio": 9},
    nb.sample_size: {"counts": COUNTS, "threshold": 0.1},
    nb.pool: {"counts": COUNTS, "by": "site"},
    nb.pool_table: {"table": pd.DataFrame([CELLS] * 5), "threshold": 0.1},
    nb.plot: {"curves": nb.curves(COUNTS)},
    nb.plot_forest: {"curves": nb.curves(COUNTS)},
    nb.plot_calibration: {"calibration": nb.calibration(COUNTS)},
    nb.plot_difference: {"comparisons": nb.comparisons(COUNTS)},
    nb.value_of_information: CELLS | {"threshold": 0.1},
    nb.threshold_from_costs: {"false_positive": 1, "false_negative": 9},
    nb.threshold_from_cost_ratio: {"cost_ratio": 9},
    nb.cost_ratio_from_threshold: {"threshold": 0.1},
    nb.Counts.load: {},
    COUNTS.save: {},
    COUNTS.as_site: {},
}


def test_every_public_function_is_tried():
    public = {getattr(nb, name) for name in nb.__all__}
    assert set(filter(inspect.isfunction, public)) <= set(CALLS)


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_every_argument_refuses_a_wrong_type(function):
    for name in inspect.signature(function).parameters:
        for wrong in (object(), b"Jane Doe", {"Jane Doe": []}, 1j, np.zeros((2, 2))):
            with pytest.raises(nb.UsageError, match=rf"\(\): {name} is .*, not an? \w+") as raised:
                function(**CALLS[function] | {name: wrong})
            assert "Jane" not in str(raised.value)


@pytest.mark.parametrize("wrong", [{"horizon": [8]}, {"horizon": "8"}, {"thresholds": [None]}])
def test_near_misses_are_refused_too(wrong):
    with pytest.raises(nb.UsageError, match=f"{next(iter(wrong))} is "):
        nb.count(TABLE, **TIMED | wrong)


@pytest.mark.parametrize("number", [np.int64, np.float32, Decimal, Fraction])
def test_any_kind_of_number_will_do(number):
    counts = nb.count(TABLE, **TIMED | {"horizon": number(8), "competing": number(2)})
    assert counts == nb.count(TABLE, **TIMED)


@pytest.mark.parametrize("cells", [CELLS, {"tp": 1, "fp": 1, "fn": 1, "tn": 1}])
def test_a_threshold_in_percent_is_refused_however_few_the_rows(cells):
    with pytest.raises(nb.UsageError, match="For 10%, write 0.1"):
        nb.value_of_information(**cells, threshold=10)

"""Rows of a published table that are no sites."""

import numpy as np
import pytest

import netbenefit_spark as nb
from netbenefit_spark.analysis.pooling.totals import total_rows

SITES = np.random.default_rng(0).integers(5, 90, (6, 4))
NORTH, SOUTH = SITES[:3], SITES[3:]


def totals(names, *rows):
    found = total_rows(np.array(names), np.vstack(rows).T.astype(float), "")
    return [name for name, is_total in zip(names, found, strict=True) if is_total]


@pytest.mark.parametrize("name", ["Total", "All centres", "Gesamt", 7])
def test_the_sum_of_all_the_rest_is_a_total_whatever_its_name(name):
    assert totals([*"abcdef", name], SITES, SITES.sum(0)) == [name]


def test_subtotals_above_or_below_their_sites():
    names = ["Total north", *"abcdef", "Subtotal", "Overall"]
    found = totals(names, NORTH.sum(0), SITES, SOUTH.sum(0), SITES.sum(0))
    assert found == ["Total north", "Subtotal", "Overall"]


def test_a_site_may_have_the_word_in_its_name():
    assert totals([*"abcde", "All Saints"], SITES) == []


def test_a_total_that_does_not_add_up_is_refused():
    with pytest.raises(nb.InputError, match=r'"TOTAL \(n=7\):" is named as a total'):
        totals([*"abcdef", "TOTAL (n=7):"], SITES, SITES.sum(0) + 1)

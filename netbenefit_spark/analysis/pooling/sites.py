"""Pooling the sites of one grouping."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.alerts.rates import by_group
from netbenefit_spark.analysis.alerts.strategy import alert_strategy
from netbenefit_spark.analysis.cautions.outage_effects import outages_in_the_figures
from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.curves.table import estimates
from netbenefit_spark.analysis.estimation import reasons
from netbenefit_spark.analysis.estimation.blocks import blocks
from netbenefit_spark.analysis.estimation.clusters import design_effects
from netbenefit_spark.analysis.estimation.unscored import judged_table, with_no_alerts
from netbenefit_spark.analysis.performance.accuracy import weight_by_bucket
from netbenefit_spark.analysis.pooling.by_estimates import pool_estimates
from netbenefit_spark.analysis.pooling.pool import Pooling, pool_counts
from netbenefit_spark.analysis.pooling.tables import MIN_SITES, SiteCounts, check_sites
from netbenefit_spark.arrays import Floats
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.sparse.cells import ROWS
from netbenefit_spark.counts.tables import in_use_table, model_table
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.study.names import MISSING, SITE
from netbenefit_spark.study.study import PATIENT_GROUPS


def too_few_sites_left(counts: Counts, column: str | None) -> list[str]:
    """Return a caution if an outage has left too few sites to pool, which must not fail the run."""
    if not (column and outages_in_the_figures(counts)):
        return []
    tally, models = named_sites(counts.tally((column,))), range(len(counts.study.scores))
    sites = max(np.count_nonzero(tally.rows(model_table(model))) for model in models)
    caution = f"Sites were not pooled, since an outage has left only {sites}."
    return [caution] if sites < MIN_SITES else []


def pool_sites(
    context: Context, tally: Tally, progress: Callable[[int, int], None] | None
) -> Pooling:
    """`tally` has the `named_sites`."""
    study, options = context.study, context.options
    (column,), models = tally.columns, range(len(study.scores))
    if study.time or study.weight or context.reweighting:
        pooling = pool_estimates(context, tally, progress)
    else:
        judged = with_no_alerts(context, tally)
        of_model = _site_alerts if study.silenced else _site_counts
        counts = list(chain(*(of_model(context, judged, model) for model in models)))
        check_sites(max(len(at_threshold.sites) for at_threshold in counts), f'in "{column}"')
        pooling = pool_counts(counts, options.level, options.seed, progress)
    if (
        context.outages
        or context.mistakes
        or study.silenced
        or any(
            len(tally.tables[in_use_table(m)]) or context.only_events(tally, m).any()
            for m in models
        )
    ):
        _withhold_unsettled(context, context.overall, pooling.pooled, "p_useful_new_site")
        _withhold_unsettled(context, tally, pooling.sites, "p_useful")
    labels = {name: pooling.sites[SITE] if name == column else None for name in study.stratum_names}
    shrunken = pd.DataFrame({"by": column, **labels}).join(pooling.sites.drop(columns=SITE))
    return Pooling(pooling.pooled, shrunken)


def named_sites(tally: Tally) -> Tally:
    """Rows with no site are a mixture of sites, and so no site."""
    return tally.only(np.array([key != (MISSING,) for key in tally.keys], bool))


def _site_counts(context: Context, tally: Tally, model: int) -> Iterator[SiteCounts]:
    """Yield the counts at each threshold, of the sites at which the model has rows."""
    table, name = judged_table(context.options, model), context.study.model_names[model]
    cells, used = tally.tables[table], tally.rows(table) > 0
    sites = np.array([key[0] for key in tally.keys], object)[used]
    stratum, group, _, status, bucket = cells.coordinates()
    shape = len(used), cells.shape.groups, 2, 2
    passed = tally.binnings[table].edges_below(context.thresholds)[bucket]
    start = np.ravel_multi_index((stratum, group, status, 0), shape)
    counted, capacity = cells.sums.get(ROWS, np.zeros(0)), context.capacity
    acted = capacity.shares(weight_by_bucket(cells, context).sum(axis=1))[stratum, bucket]
    costs = context.options.harm_of(name) + context.scales[model].optimism(context.thresholds)
    for at, threshold in enumerate(context.thresholds.tolist()):
        flagged = counted * acted * (passed > at)
        rows = np.bincount(start, counted - flagged, np.prod(shape))
        rows += np.bincount(start + 1, flagged, np.prod(shape))
        (tn, fp), (fn, tp) = rows.astype(float).reshape(shape)[used].transpose(2, 3, 0, 1)
        effects = _design_effects(tp, fp, fn, tn) if context.study.clustered else np.ones(1)
        totals, reach = np.array([tp, fp, fn, tn]).sum(axis=-1), capacity.treat_all_share
        yield SiteCounts(name, threshold, costs[at], sites, totals, effects, reach)


def _site_alerts(context: Context, tally: Tally, model: int) -> Iterator[SiteCounts]:
    """Yield the counts at each threshold, of the sites at which the model has patient-days."""
    name, shape = (
        context.study.model_names[model],
        (len(tally.keys), len(context.thresholds), PATIENT_GROUPS),
    )
    found = np.zeros((6, *shape))
    for block in blocks(context, tally, context.thresholds, [model]):
        own = alert_strategy(block, model, context.options.missing_score == "no-alert")
        sums = (
            by_group(each, status)
            for each in (own.exposure, own.everyone, own.flagged)
            for status in (0, 1)
        )
        found[:, block.strata, block.part] = np.broadcast_arrays(*sums)
    used = found[0, :, 0].sum(axis=-1) > 0
    sites = np.array([key[0] for key in tally.keys], object)[used]
    costs = context.options.harm_of(name) + context.scales[model].optimism(context.thresholds)
    for at, threshold in enumerate(context.thresholds.tolist()):
        days, events, all_fp, all_tp, fp, tp = found[:, used, at]
        cells = np.array([tp, fp, events - tp, all_fp - fp])
        totals = cells.sum(axis=-1).clip(0)
        per_day, reviewed = (
            totals.sum(axis=0) / days.sum(axis=-1),
            all_tp.sum() / max(events.sum(), 1),
        )
        effects = _design_effects(*cells.clip(0))
        yield SiteCounts(name, threshold, costs[at], sites, totals, effects, 1, per_day, reviewed)


def _design_effects(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    """Return those of prevalence, sensitivity and specificity, given cells by (site, group)."""
    pairs = (tp + fn, tp + fp + fn + tn), (tp, tp + fn), (tn, fp + tn)
    return np.array([design_effects(*pair) for pair in pairs])


def _withhold_unsettled(context: Context, tally: Tally, table: pd.DataFrame, column: str) -> None:
    """Null P(useful) where the unpooled verdict depends on how the data are read."""
    verdicts = estimates(context, tally).frame().set_index(["model", "threshold", *tally.columns])
    rows = table.set_index(["model", "threshold", *[SITE] * len(tally.columns)]).index
    why = verdicts["reason"].reindex(rows).to_numpy()
    unsettled = pd.Series(why).isin(reasons.UNSETTLED).to_numpy()
    table.loc[unsettled, column] = np.nan
    table.loc[unsettled, "reason"] = why[unsettled]

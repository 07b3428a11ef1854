"""The terminal's table of the models, and the few sentences that go with that table."""

from collections.abc import Iterator

import numpy as np

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.curves.comparisons import comparisons
from netbenefit_spark.analysis.curves.table import curves, estimates
from netbenefit_spark.analysis.decisions.actions import RANKS_WORSE
from netbenefit_spark.analysis.estimation.reasons import MOVED, UNSETTLED, WAITS_FOR
from netbenefit_spark.analysis.performance.summary import summary
from netbenefit_spark.analysis.rounding_rule import EXACT
from netbenefit_spark.arrays import Array, Bools
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.monitoring.alerts import named_as_harmed
from netbenefit_spark.report.disclosure.shown import shown_of
from netbenefit_spark.report.instructions import remedies_and_disparities
from netbenefit_spark.report.patients import models_share_patients
from netbenefit_spark.report.words import alerts, rules
from netbenefit_spark.report.words.disparities import differing
from netbenefit_spark.report.words.ranking import Pairs, ranking
from netbenefit_spark.report.words.sentences import (
    Row,
    Wording,
    chance,
    percent,
    percent_ranges,
    some_of,
)
from netbenefit_spark.study.names import label_of


def model_rows(analysis: Analysis, words: Wording) -> list[list[str]]:
    """Return the headings, and then a row for each model."""
    options, overall = analysis.options, analysis.context.overall
    summaries = list(analysis.grid(summary, overall).records())
    live = options.model_in_use(analysis.study) if len(summaries) > 1 else None
    columns = {"Model": [row.model + " (in use)" * (row.model == live) for row in summaries]}
    if not models_share_patients(analysis):
        sizes = (row.n if words.silenced else row.rows_used for row in summaries)
        columns[f"Its {words.rows}"] = [f"{size:,.0f}" for size in sizes]
    if (threshold := options.threshold) is not None:
        at = list(analysis.grid(estimates, overall, [threshold]).records())
        columns[f"At {percent(threshold)}"] = [row.verdict or "no verdict" for row in at]
        columns[f"Gain ({percent(words.level)} interval)"] = [
            "–" if row.reason in MISTAKES else words.estimate(row.gain, row.gain_low, row.gain_high)
            for row in at
        ]
        if options.pool:
            pooled = analysis.pool().pooled.set_index(["model", "threshold"])["p_useful_new_site"]
            chances = [pooled.get((row.model, threshold), np.nan) for row in at]
            columns["At a new site"] = [f"{chance(p)} useful" if p >= 0 else "–" for p in chances]
    columns["Thresholds"] = list(map(_ranges, summaries))
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _ranges(row: Row) -> str:
    found = {"useful": row.useful_thresholds, "harmful": row.harmful_thresholds}
    said = [f"{verdict} {percent_ranges(ranges)}" for verdict, ranges in found.items() if ranges]
    if not row.rows_used:
        return "it scored no usable row"
    if not (said or row.uncertain_thresholds):
        return "no verdict at any: the reason column of curves.csv says why"
    if row.reason in MISTAKES and not said:
        return "no verdict, until the doubt about its input is settled"
    if row.reason in UNSETTLED:
        awaited = WAITS_FOR.get(row.reason, "the doubt about its input to be settled")
        said.append(f"at some, the verdict waits for {awaited}")
    return "; ".join(["useful at none"] * (not row.useful_thresholds) + said)


def about_the_models(analysis: Analysis, words: Wording) -> Iterator[str]:
    if (threshold := analysis.options.threshold) is None:
        yield "Give --cost-ratio or --decision-threshold, for each model's gain and what to do."
        return
    study, overall = analysis.study, analysis.context.overall
    yield f"Gain is the lead over {words.defaults.either}, in {words.per_100}."
    judged = analysis.grid(estimates, overall, [threshold])
    if study.pairs:
        pairs = Pairs.of(study, analysis.grid(comparisons, overall, [threshold])).at(0)
        yield ranking(
            study, pairs, judged["rows"].ravel(), judged["verdict"].ravel(), words
        ).headline
    by_grouping = {t.columns: list(_by_stratum(analysis, t)) for t in analysis.context.asked}
    for model, row in enumerate(judged.records()):
        if sentences := list(filter(None, _in_all_patients(analysis, row, words))):
            yield f"{row.model}: {' '.join(sentences)}"
        for columns, found in by_grouping.items():
            if found[model]:
                yield f"{row.model}, by {label_of(columns)}: {'; '.join(found[model])}."


def _in_all_patients(analysis: Analysis, row: Row, words: Wording) -> Iterator[str]:
    if row.reason in MISTAKES:  # the notice at the top has the mistake
        return
    if row.reason in UNSETTLED or row.verdict is None:
        yield f"{'No verdict' if row.verdict is None else 'Uncertain'}, since {row.reason}."
    if np.isnan(row.net_benefit):
        return
    yield rules.rule_in_force(row, words)
    yield rules.cost_of_the_limit(row, words)
    if words.silenced:
        grid = analysis.grid(curves, analysis.context.overall, [row.threshold])
        (curve,) = grid.sel(model=[row.model]).records()
        yield alerts.catch_and_workload(curve.tp, curve.alerts, curve, words)
        yield alerts.lead_time(curve)


def _by_stratum(analysis: Analysis, tally: Tally) -> Iterator[list[str]]:
    """Yield, for each model, the strata that call for attention."""
    threshold, names = [analysis.options.threshold or 0], np.array(list(map("/".join, tally.keys)))
    judged, shown = analysis.grid(estimates, tally, threshold), shown_of(analysis, tally, EXACT)
    judged.put({"harmed": named_as_harmed(analysis, tally, threshold)})
    for model in range(len(analysis.study.scores)):
        own = {name: values[:, model, 0] for name, values in judged.columns.items()}
        worst_first = np.argsort(own["gain_high"], kind="stable")
        found = {
            finding: names[worst_first[where[worst_first]]].tolist()
            for finding, where in _findings(own).items()
        }
        remedies, compared = remedies_and_disparities(analysis, shown, model)
        found["a score means another risk in"] = names[differing(compared)["stratum"]].tolist()
        ranks_worse = compared["stratum"].to_numpy()[remedies["reason"] == RANKS_WORSE]
        found["it ranks patients far worse in"] = names[ranks_worse].tolist()
        if analysis.options.capacity:
            dearest = np.argsort(-own["capacity_cost"], kind="stable")
            found["capacity costs most in"] = names[
                dearest[own["capacity_binds"][dearest]]
            ].tolist()
        yield [f"{finding} {some_of(strata, 3)}" for finding, strata in found.items() if strata]


def _findings(own: dict[str, Array]) -> dict[str, Bools]:
    harmed, reason = own["harmed"], own["reason"]
    return {
        "harmful in": harmed,
        "worth a look, though it may be chance, in": (own["verdict"] == "harmful") & ~harmed,
        "uncertain until the doubt about the input is settled in": np.isin(
            reason.astype(str), MISTAKES
        ),
        "uncertain, since alerts in one catch the events of another, in": reason == MOVED,
        **{f"uncertain until {flag} is given in": reason == why for why, flag in WAITS_FOR.items()},
    }

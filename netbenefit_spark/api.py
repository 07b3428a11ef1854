"""The functions that programs and notebooks call. Their settings are the commands' flags."""

import os
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.curves.one_site import contexts, table_curves
from netbenefit_spark.analysis.decisions.sample_size import planning
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.pooling.pool import Pooling
from netbenefit_spark.analysis.pooling.tables import read_table
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.errors import Caution, UsageError
from netbenefit_spark.pipeline import analyze as analysing
from netbenefit_spark.pipeline import count as counting
from netbenefit_spark.pipeline import run as running
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.publishing.outputs import Result
from netbenefit_spark.pipeline.settings import AnalysisSettings, CountSettings, RunSettings
from netbenefit_spark.signatures import from_arguments, takes
from netbenefit_spark.study import limits
from netbenefit_spark.study.inputs import Data
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.values.parsers import PathArg

Saved = Counts | PathArg


@takes(CountSettings)
def count(data: Data | None = None, **settings: Any) -> Counts:
    """Count a table in one pass, for all models, groupings and thresholds.

    Parameters
    ----------
    data : a DataFrame or a path
        A pandas or Spark DataFrame, anything with Arrow's stream interface (pyarrow, polars,
        DuckDB), or a file, folder or URI. Leave it out to give `table`.
    {settings}

    Returns
    -------
    Counts
        They can be saved, added to others, and analysed.

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 0, 0], "risk": [0.8, 0.3, 0.1], "age": [70, 50, 9]})
    >>> nb.count(rows, outcome="died", models="risk", where="age >= 18")
    <Counts of 2 rows: ['risk'] by ['overall']>
    """
    job, steps = from_arguments(CountSettings, settings | {"data": data}), Steps(quiet=True)
    with counting.SparkOnDemand(job.execution, steps) as spark:
        return counting.count(job, spark, steps)[0]


@takes(AnalysisSettings)
def analyze(counts: Saved | Mapping[str | int, Saved] | Iterable[Saved], **settings: Any) -> Result:
    """Analyse counts, as `netbenefit analyze` does. With `out`, publish the result too.

    Parameters
    ----------
    counts : Counts, a path, a list of those, or a dict of those
        A path names a counts file or a result's folder. Several are added. A dict's keys become
        the values of a new stratum column, `site`.
    {settings}

    Returns
    -------
    Result

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 1, 0, 0, 0] * 20, "risk": [0.8, 0.3, 0.3, 0.1, 0.1] * 20})
    >>> result = nb.analyze(nb.count(rows, outcome="died", models="risk"), cost_ratio=4)
    >>> result.curves.query("model == 'risk' and threshold == 0.2")["net_benefit"].tolist()
    [0.35]
    >>> result.report("report.html")
    """
    parts: Iterable[tuple[Any, Any]]
    if isinstance(counts, Mapping):
        parts = ((str(site), part) for site, part in counts.items())
    else:
        several = [counts] if isinstance(counts, Counts | str | os.PathLike) else counts
        parts = ((None, part) for part in several)
    parts = ((site, part if isinstance(part, Counts) else os.fspath(part)) for site, part in parts)
    job = from_arguments(AnalysisSettings, settings)
    result = analysing.analyze(parts, job, Steps(quiet=True))
    _warn(result, 4)
    return result


@takes(RunSettings)
def run(data: Data | None = None, *, config: PathArg | None = None, **settings: Any) -> Result:
    """Count and analyse, as `netbenefit run` does. With `out`, publish the result too.

    Parameters
    ----------
    data : a DataFrame or a path
        As for `count`.
    config : text or a path, optional
        A TOML file of settings. An argument wins over it.
    {settings}

    Returns
    -------
    Result
        With `dry_run` it is the plan, which `print` shows.

    Examples
    --------
    >>> scores = pd.DataFrame({"id": [1, 2, 3, 4], "risk": [0.8, 0.3, 0.3, 0.1]})
    >>> events = pd.DataFrame({"id": [4, 3, 2, 1], "died": [0, 0, 1, 1]})
    >>> result = nb.run(
    ...     scores, labels=events, labels_on="id", outcome="died", models="risk", thresholds=0.2
    ... )
    >>> result.curves["net_benefit"].tolist()  # the model, treat-all and treat-none
    [0.4375, 0.375, 0.0]
    """
    job = from_arguments(
        RunSettings, settings | {"data": data}, os.fspath(config) if config else None
    )
    if job.dry_run:
        return running.dry_run(job, Steps(quiet=True))  # type: ignore[return-value]
    result = running.run(job, Steps(quiet=True))
    _warn(result, 4)
    return result


@takes(Options, without=["pool"])
def curves(counts: Counts | pd.DataFrame, **settings: Any) -> pd.DataFrame:
    """Return net benefit and its uncertainty, for each stratum, strategy and threshold.

    Parameters
    ----------
    counts : Counts or a DataFrame
        Published counts remember their `harm` and `prevalence`. `harm={}` clears the harm. A
        DataFrame is one site's table: threshold, tp, fp, fn and tn, and perhaps model.
    {settings}

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 1, 0, 0], "risk": [0.8, 0.3, 0.3, 0.1]})
    >>> curves = nb.curves(nb.count(rows, outcome="died", models="risk"), thresholds=0.2)
    >>> dict(zip(curves["model"], curves["net_benefit"]))
    {'risk': 0.4375, 'treat_all': 0.375, 'treat_none': 0.0}
    """
    if isinstance(counts, Counts):
        return _analysed(counts, settings).table("curves")
    options = from_arguments(Options, settings)
    return table_curves(read_table(counts, None, None, options.harm or {}), options)


@takes(Options, without=["pool"])
def summary(counts: Counts, **settings: Any) -> pd.DataFrame:
    """Return, by stratum and model, where it is useful, and its discrimination and calibration.

    Parameters
    ----------
    counts : Counts
        As for `curves`.
    {settings}

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 1, 0, 0], "risk": [0.8, 0.3, 0.3, 0.1]})
    >>> nb.summary(nb.count(rows, outcome="died", models="risk"))["auroc"].tolist()
    [0.875]
    """
    return _analysed(counts, settings).table("summary")


@takes(Options, without=["pool"])
def comparisons(counts: Counts, **settings: Any) -> pd.DataFrame:
    """Return the paired differences in net benefit between models.

    Parameters
    ----------
    counts : Counts
        Of two or more models.
    {settings}

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 0], "new": [0.8, 0.1], "old": [0.8, 0.6]})
    >>> counts = nb.count(rows, outcome="died", models=["new", "old"], thresholds=0.5)
    >>> nb.comparisons(counts)["difference"].tolist()
    [0.5]
    """
    return _analysed(counts, settings).table("comparisons")


@takes(Options, only=["prevalence", "level", "independent"])
def calibration(counts: Counts, **settings: Any) -> pd.DataFrame:
    """Return predicted against observed risk, in bins of each model's score.

    Parameters
    ----------
    counts : Counts
        As for `curves`.
    {settings}

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 1, 0, 0], "risk": [0.8, 0.3, 0.3, 0.1]})
    >>> nb.calibration(nb.count(rows, outcome="died", models="risk"))["observed"].tolist()
    [0.0, 0.5, 1.0]
    """
    return _analysed(counts, settings).table("calibration")


@takes(Options, without=["pool", "thresholds"])
def remedies(counts: Counts, **settings: Any) -> pd.DataFrame:
    """Return what each stratum should do about each model, and the gain before and after.

    Parameters
    ----------
    counts : Counts
        As for `curves`. Give a `cost_ratio` or a `decision_threshold` with them.
    {settings}

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 0, 0, 0] * 50, "risk": [0.9, 0.9, 0.5, 0.5] * 50})
    >>> remedies = nb.remedies(nb.count(rows, outcome="died", models="risk"), cost_ratio=4)
    >>> remedies[["action", "gain", "new_gain"]].round(1).values.tolist()
    [['recalibrate', 0.0, 0.1]]
    """
    return _analysed(counts, settings).table("remedies")


@takes(Options, without=["pool", "thresholds"])
def decisions(counts: Counts, **settings: Any) -> pd.DataFrame:
    """Return one action for each stratum, chosen from every model and the two defaults.

    Parameters
    ----------
    counts : Counts
        As for `curves`. Give a `cost_ratio` or a `decision_threshold` with them.
    {settings}

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 0] * 200, "old": 0.5, "new": [0.9, 0.1] * 200})
    >>> counts = nb.count(rows, outcome="died", models=["old", "new"])
    >>> nb.decisions(counts, cost_ratio=4, in_use="old")[["action", "model"]].values.tolist()
    [['adopt', 'new']]
    """
    return _analysed(counts, settings).table("decisions")


@takes(Options, without=["pool", "thresholds"])
def disparities(counts: Counts, **settings: Any) -> pd.DataFrame:
    """Return each stratum against the rest of its grouping, and where a score means another risk.

    Parameters
    ----------
    counts : Counts
        As for `curves`. Give a `cost_ratio` or a `decision_threshold` with them.
    {settings}

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 0, 0, 0] * 300, "group": sorted("abc" * 400)})
    >>> rows["risk"] = rows["group"].map({"a": 0.25, "b": 0.25, "c": 0.12})
    >>> counts = nb.count(rows, outcome="died", models="risk", by="group")
    >>> nb.disparities(counts, cost_ratio=4)["differs"].tolist()
    [False, False, True]
    """
    return _analysed(counts, settings).table("disparities")


@takes(Options, without=["pool", "thresholds"])
def sample_size(
    counts: Counts | None = None,
    *,
    tp: int | None = None,
    fp: int | None = None,
    fn: int | None = None,
    tn: int | None = None,
    threshold: float | None = None,
    more_rows: int | Iterable[int] = (),
    **settings: Any,
) -> pd.DataFrame:
    """Return the rows that a verdict needs, and the expected value of more data.

    Parameters
    ----------
    counts : Counts, optional
        As for `curves`. The answer has rows for each stratum and model.
    tp, fp, fn, tn : a whole number, optional
        One 2 x 2 table, in place of `counts`. The model's name, for `harm`, is "model".
    threshold : a number, optional
        Short for `decision_threshold`. That or `cost_ratio` is needed.
    more_rows : a whole number or a list of those, optional
        The sizes of the further samples to value. By default, as many rows again.
    {settings}

    Examples
    --------
    >>> plan = nb.sample_size(tp=41, fp=310, fn=2, tn=147, threshold=0.02, more_rows=1000)
    >>> plan["evsi"].round(4).tolist()
    [0.001]
    """
    if threshold is not None:
        if settings.get("decision_threshold") is not None:
            raise UsageError("threshold and decision_threshold say the same thing: give one.")
        settings["decision_threshold"] = threshold
    options, cells = from_arguments(Options, settings), {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
    sizes = list(more_rows) if isinstance(more_rows, Iterable) else [more_rows]
    if options.threshold is None:
        raise UsageError("a sample size is for one threshold: give threshold or cost_ratio.")
    if any(not 0 < size <= limits.MORE_ROWS for size in sizes):
        raise UsageError(f"more_rows is from 1 to {limits.MORE_ROWS:,}.")
    if any((cell is None) == (counts is None) for cell in cells.values()):
        raise UsageError("give either counts, or all of tp, fp, fn and tn.")
    if counts is None:
        rows = read_table(pd.DataFrame([cells]), options.threshold, None, options.harm or {})
        (context,) = contexts(rows, options)
        return planning(context, context.overall, sizes).frame()
    result, plan = _analysed(counts, settings), partial(planning, more_rows=sizes)
    return Grid.concat(result.grid(plan, tally) for tally in result.tallies).frame()


@takes(Options, without=["pool", "cost_ratio", "decision_threshold"])
def pool(counts: Counts, by: str, **settings: Any) -> Pooling:
    """Pool net benefit across sites, with random effects.

    Parameters
    ----------
    counts : Counts
        Of five or more sites.
    by : text
        The stratum column that names the sites.
    {settings}

    Returns
    -------
    An object with the tables `pooled`, of the typical and a new site, and `sites`.

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 1, 0, 0] * 50, "risk": [0.8, 0.1, 0.3, 0.1] * 50})
    >>> rows["site"] = list("ABCDE") * 40
    >>> counts = nb.count(rows, outcome="died", models="risk", by="site", thresholds=0.2)
    >>> nb.pool(counts, "site").sites["site"].tolist()
    ['A', 'B', 'C', 'D', 'E']
    """
    return _analysed(counts, settings | {"pool": by}).pool()


def _analysed(counts: Counts, settings: dict[str, Any]) -> Analysis:
    result = Analysis(counts, from_arguments(Options, settings))
    _warn(result, 5)
    return result


def _warn(result: Analysis, stacklevel: int) -> None:
    for caution in result.data_cautions():
        warnings.warn(caution, Caution, stacklevel=stacklevel)

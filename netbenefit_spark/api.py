"""The functions that programs and notebooks call. Their settings are the commands' flags."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from netbenefit_spark.analysis import result as analysis
from netbenefit_spark.analysis.pooling.pool import Pooling
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.errors import Caution
from netbenefit_spark.pipeline import analyze as analysing
from netbenefit_spark.pipeline import count as counting
from netbenefit_spark.pipeline import run as running
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.outputs import Result
from netbenefit_spark.pipeline.settings import AnalysisSettings, CountSettings, RunSettings
from netbenefit_spark.signatures import from_arguments, takes
from netbenefit_spark.study.inputs import Data
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.parsers import PathArg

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
        parts = ((str(site), one) for site, one in counts.items())
    else:
        several = [counts] if isinstance(counts, Counts | str | os.PathLike) else counts
        parts = ((None, one) for one in several)
    parts = ((site, one if isinstance(one, Counts) else os.fspath(one)) for site, one in parts)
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
    result = running.run(job, Steps(quiet=True))
    _warn(result, 4)
    return result


@takes(Options, without=["pool"])
def curves(counts: Counts, **settings: Any) -> pd.DataFrame:
    """Return net benefit and its uncertainty, for each stratum, strategy and threshold.

    Parameters
    ----------
    counts : Counts
        Published counts remember their `harm` and `prevalence`. `harm={}` clears the harm.
    {settings}

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 1, 0, 0], "risk": [0.8, 0.3, 0.3, 0.1]})
    >>> curves = nb.curves(nb.count(rows, outcome="died", models="risk"), thresholds=0.2)
    >>> dict(zip(curves["model"], curves["net_benefit"]))
    {'risk': 0.4375, 'treat_all': 0.375, 'treat_none': 0.0}
    """
    return _analysed(counts, settings).table("curves")


@takes(Options, without=["pool", "seed"])
def summary(counts: Counts, **settings: Any) -> pd.DataFrame:
    """Return each stratum's rows and, by model, where it is useful, AUROC, Brier score and O:E.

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


@takes(Options, without=["pool", "seed"])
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


@takes(Options, only=["harm", "thresholds", "level", "seed", "missing_score", "independent"])
def pool(counts: Counts, by: str, **settings: Any) -> Pooling:
    """Pool net benefit across sites, with random effects.

    Parameters
    ----------
    counts : Counts
        Of unweighted rows, at five or more sites.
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


def _analysed(counts: Counts, settings: dict[str, Any]) -> analysis.Result:
    result = analysis.Result(counts, from_arguments(Options, settings))
    _warn(result, 5)
    return result


def _warn(result: analysis.Result, stacklevel: int) -> None:
    for caution in result.data_cautions():
        warnings.warn(caution, Caution, stacklevel=stacklevel)

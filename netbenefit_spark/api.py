"""The functions that programs and notebooks call."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date as Date
from typing import TYPE_CHECKING, Any

import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions import data_cautions
from netbenefit_spark.analysis.pooling import Pooling
from netbenefit_spark.arguments import checked
from netbenefit_spark.counting.acceptance import check_values
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.frames import count_pandas, identity_of
from netbenefit_spark.counting.provenance import origin_of
from netbenefit_spark.errors import Caution, UsageError
from netbenefit_spark.study.dates import Window, as_day
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.reading import codec_name
from netbenefit_spark.study.request import BySpec, ModelSpec, make_study
from netbenefit_spark.study.thresholds import ThresholdSpec, parse_thresholds

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Harm = Mapping[str, float] | None
Label = str | float | bool


@checked
def count(
    data: "pd.DataFrame | DataFrame | str | os.PathLike[str]",
    *,
    outcome: str,
    models: ModelSpec,
    by: BySpec | None = (),
    thresholds: ThresholdSpec | None = None,
    cost_ratio: float | None = None,
    decision_threshold: float | None = None,
    event: Label | None = None,
    non_event: Label | Iterable[Label] | None = (),
    competing: Label | Iterable[Label] | None = (),
    time: str | None = None,
    horizon: float | None = None,
    time_step: float | None = None,
    weight: str | None = None,
    patient: str | Sequence[str] | None = None,
    per_patient: str | None = None,
    order_by: str | None = None,
    reference: str | None = None,
    date: str | None = None,
    date_from: Date | str | int | None = None,
    date_to: Date | str | int | None = None,
    period: str | None = None,
    time_zone: str = "UTC",
    tolerance: float = 0,
    source: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Counts:
    """Count a pandas or Spark DataFrame, or the table at a path, in one pass.

    Each argument is the flag of that name in docs/reference.md. A path is read through the active
    SparkSession, or one that is started for the call.
    """
    study = make_study(
        outcome=outcome,
        models=models,
        by=by,
        thresholds=thresholds,
        cost_ratio=cost_ratio,
        decision_threshold=decision_threshold,
        event=event,
        non_event=non_event,
        competing=competing,
        time=time,
        horizon=None if horizon is None else float(horizon),
        time_step=None if time_step is None else float(time_step),
        weight=weight,
        patient=patient,
        per_patient=per_patient,
        order_by=order_by,
        reference=reference,
        date=date,
        period=period,
        time_zone=time_zone,
    )
    window = Window(*(None if day is None else as_day(day) for day in (date_from, date_to)))
    if window.bounded and not date:
        raise UsageError("date_from and date_to need date, the column that dates each row.")
    if not tolerance >= 0:
        raise UsageError(f"tolerance is a number of rows or a share, from 0 up, not {tolerance:g}.")
    if isinstance(data, pd.DataFrame):
        counts, identity = count_pandas(data, study, window), identity_of(data)
    elif isinstance(data, str | os.PathLike):
        from netbenefit_spark.spark.scan import count_path

        if decimal not in (None, ".", ","):
            raise UsageError('decimal is "." or ",".')
        counts, name = count_path(os.fspath(data), study, window, codec_name(encoding), decimal)
        source, identity = source or name, 0
    elif hasattr(data, "mapInPandas"):  # Spark Connect has its own DataFrame class
        from netbenefit_spark.spark.scan import count_frame

        counts, identity = count_frame(data, study, window)
    else:
        raise UsageError(
            f"count(): data is a pandas or Spark DataFrame, or a path, not a {type(data).__name__}."
        )
    check_values(counts, tolerance)
    origin = origin_of(counts.row_counts, source, window)
    if source is None:
        origin = replace(origin, fingerprint=counts.fingerprint(identity))
    return replace(counts, origins=(origin,))


@checked
def curves(
    counts: Counts,
    *,
    harm: Harm = None,
    prevalence: float | None = None,
    thresholds: ThresholdSpec | None = None,
    level: float = 0.95,
    risk_bands: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Net benefit and its uncertainty, for each stratum, strategy and threshold.

    `harm` maps a model to its cost per patient. `prevalence` is the true one, for case-control
    data. `thresholds` picks some of those that were counted.
    """
    return _analysis(
        counts,
        harm,
        thresholds,
        prevalence=prevalence,
        level=level,
        risk_bands=risk_bands,
        seed=seed,
    ).curves


@checked
def summary(
    counts: Counts,
    *,
    harm: Harm = None,
    prevalence: float | None = None,
    thresholds: ThresholdSpec | None = None,
    level: float = 0.95,
    risk_bands: bool = False,
) -> pd.DataFrame:
    """For each stratum and model: its rows, where it is useful, AUROC, Brier score and O:E."""
    return _analysis(
        counts, harm, thresholds, prevalence=prevalence, level=level, risk_bands=risk_bands
    ).summary


@checked
def comparisons(
    counts: Counts,
    *,
    harm: Harm = None,
    prevalence: float | None = None,
    thresholds: ThresholdSpec | None = None,
    level: float = 0.95,
    risk_bands: bool = False,
) -> pd.DataFrame:
    """Paired differences in net benefit between models."""
    return _analysis(
        counts, harm, thresholds, prevalence=prevalence, level=level, risk_bands=risk_bands
    ).comparisons


@checked
def calibration(
    counts: Counts, *, prevalence: float | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Predicted against observed risk, in bins of each model's score."""
    return _analysis(counts, None, None, prevalence=prevalence, level=level).calibration


@checked
def pool(
    counts: Counts,
    by: str,
    *,
    harm: Harm = None,
    thresholds: ThresholdSpec | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> Pooling:
    """Random-effects pooling across the values of the stratum column `by`."""
    return _analysis(counts, harm, thresholds, pool=by, level=level, seed=seed).pool(by)


def _analysis(
    counts: Counts, harm: Harm, thresholds: ThresholdSpec | None, **settings: Any
) -> Analysis:
    chosen = None if thresholds is None else parse_thresholds(thresholds)
    analysis = Analysis(counts, Options(harm or {}, thresholds=chosen, **settings))
    for caution in data_cautions(counts):
        warnings.warn(caution, Caution, stacklevel=4)
    return analysis

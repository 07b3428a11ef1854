"""The functions that programs and notebooks call."""

import os
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from netbenefit_spark.analysis.cautions import data_cautions
from netbenefit_spark.analysis.pooling import Pooling
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.counting.acceptance import check_values
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.frames import count_pandas, identity_of
from netbenefit_spark.counting.origins import origin_of
from netbenefit_spark.errors import Caution
from netbenefit_spark.pipeline import analyze as analysing
from netbenefit_spark.pipeline import outputs
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.settings import AnalysisSettings, CountSettings
from netbenefit_spark.signatures import from_arguments, takes
from netbenefit_spark.study.inputs import Data, Inputs, TextFormat
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.settings import settings_of

if TYPE_CHECKING:
    pass


@takes(
    CountSettings,
    without=[
        *settings_of(Inputs).keys() - settings_of(TextFormat),
        "store",
        "spark_conf",
        "tasks",
        "feed",
    ],
)
def count(data: Data, **settings: Any) -> Counts:
    """Count a pandas or Spark DataFrame, or the table at a path, in one pass."""
    job = from_arguments(CountSettings, settings | {"data": data})
    study, window, source = job.study, job.dates.days, job.execution.source
    if isinstance(data, pd.DataFrame):
        counts, identity = count_pandas(data, study, window), identity_of(data)
    elif isinstance(data, str | os.PathLike):
        from netbenefit_spark.spark.scan import count_path

        counts, name = count_path(
            os.fspath(data), study, window, job.inputs.encoding, job.inputs.decimal
        )
        source, identity = source or name, 0
    else:
        from netbenefit_spark.spark.scan import count_frame

        counts, identity = count_frame(job.inputs.data, study, window)
    check_values(counts, job.execution.tolerance)
    origin = origin_of(counts.row_counts, source, window)
    if source is None:
        origin = replace(origin, fingerprint=counts.fingerprint(identity))
    return replace(counts, origins=(origin,))


@takes(Options, without=["pool"])
def curves(counts: Counts, **settings: Any) -> pd.DataFrame:
    return _analysis(counts, settings).table("curves")


@takes(Options, without=["pool", "seed"])
def summary(counts: Counts, **settings: Any) -> pd.DataFrame:
    return _analysis(counts, settings).table("summary")


@takes(Options, without=["pool", "seed"])
def comparisons(counts: Counts, **settings: Any) -> pd.DataFrame:
    return _analysis(counts, settings).table("comparisons")


@takes(Options, only=["prevalence", "level"])
def calibration(counts: Counts, **settings: Any) -> pd.DataFrame:
    return _analysis(counts, settings).table("calibration")


@takes(Options, only=["harm", "thresholds", "level", "seed"])
def pool(counts: Counts, by: str, **settings: Any) -> Pooling:
    return _analysis(counts, settings | {"pool": by}).pool()


def _analysis(counts: Counts, settings: dict[str, Any]) -> Result:
    analysis = Result(counts, from_arguments(Options, settings))
    for caution in data_cautions(counts):
        warnings.warn(caution, Caution, stacklevel=4)
    return analysis


@takes(AnalysisSettings)
def analyze(counts: Counts, **settings: Any) -> outputs.Result:
    return analysing.analyze(
        [(None, counts)], from_arguments(AnalysisSettings, settings), Steps(quiet=True)
    )

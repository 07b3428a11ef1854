"""Random-effects pooling of net benefit across sites. The method is in docs/pooling.md."""

from netbenefit_spark.analysis.pooling.pool import Pooling, pool_table
from netbenefit_spark.analysis.pooling.tables import MIN_SITES

__all__ = ["MIN_SITES", "Pooling", "pool_table"]

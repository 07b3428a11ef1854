"""Whether a catalog gives a table's rows just as they are stored."""

import re
from contextlib import suppress

from pyspark.sql import SparkSession

from netbenefit_spark.engines.spark.faults import SPARK_ERRORS

NOT_A_BARE_SCAN = "Spark's plan is more than a scan of its files, as with a row filter or a mask"

_RELATION = r"Relation [^\n\[]+\[[^\n]*\] parquet|RelationV2\[[^\n]*\] [^\n]+"
_SCAN = (
    r"(\*\(1\) ColumnarToRow\n\+- )?"
    r"(FileScan parquet [^\n]* DataFilters: \[\], [^\n]* PartitionFilters: \[\], [^\n]*"
    r"|BatchScan [^\n]*\bfilters=, [^\n]*RuntimeFilters: \[\])"
)
_BARE = re.compile(
    rf"== Optimized Logical Plan ==\n({_RELATION})\n\n== Physical Plan ==\n{_SCAN}\s*\Z"
)


def is_a_bare_scan(spark: SparkSession, quoted: str) -> bool:
    """A row filter, a column mask, a view and a cache all show in the plan as further steps."""
    with suppress(*SPARK_ERRORS):
        return bool(
            _BARE.search(spark.sql(f"EXPLAIN EXTENDED SELECT * FROM {quoted}").collect()[0][0])
        )
    return False

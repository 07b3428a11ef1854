"""Files and tables in memory as Arrow batches, with no Spark."""

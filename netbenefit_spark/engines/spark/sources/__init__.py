"""Each kind of source as Spark DataFrames."""

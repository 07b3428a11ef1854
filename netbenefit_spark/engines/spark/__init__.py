"""Sessions, sources and the two feeds: the only code that imports pyspark."""

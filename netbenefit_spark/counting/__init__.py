"""Rows in, Counts out. Executors import this, so it needs only numpy, pandas and pyarrow."""

"""The table that the monitor reads: a row for each stratum, model and day."""

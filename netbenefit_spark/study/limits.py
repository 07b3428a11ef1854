"""Sizes past which a study is refused, so that the refusal comes before memory runs out."""

THRESHOLDS = 2_000
MODELS = 50  # that --model-column names
STRATA = 100_000  # in one grouping; each period of a stratum counts as one
CELLS = 60_000_000  # that hold a row, over all groupings, models and pairs of models
TIMES = 250_000  # distinct follow-up times up to the horizon
TABLE_ROWS = 25_000_000  # of the curves, and of the comparisons
MARKER = 1e100  # in size. A larger value is invalid
# Of a marker against another score. Past this the table is dropped, and the two are not paired.
JOINT_CELLS = 250_000
MORE_ROWS = 10**12  # whose value `sample_size` works out
# Of all stratum columns and the day. Past this, which strata share rows is not recorded.
COMBINATION_CELLS = 3_000_000

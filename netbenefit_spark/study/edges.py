"""The fixed edges that scores are counted between, and how near an edge counts as on it."""

from netbenefit_spark.study.study import Study

# Arithmetic leaves errors of under 1e-12: 1 - 0.8 is just under 0.2. A number this close to an
# edge counts as on it. A full 1e-12 would also move decimals of 12 places, which are meant.
NOISE = 0.999e-12

# Finer near 0, where the scores of a rare outcome lie.
CALIBRATION_EDGES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07) + tuple(
    percent / 100 for percent in range(10, 100, 5)
)
RANKING_EDGES = (
    (0.0001, 0.0002, 0.0005, 0.0015, 0.0125, 0.0175)
    + tuple(per_mille / 1000 for per_mille in (*range(1, 10), *range(15, 100, 10)))
    + tuple(percent / 100 for percent in range(1, 100))
)
BAND_EDGES = tuple(percent / 100 for percent in range(5, 100, 5))


def score_edges(study: Study) -> tuple[float, ...]:
    """Return the edges that new counts get. Stored counts carry their own."""
    fixed = CALIBRATION_EDGES if study.time else CALIBRATION_EDGES + RANKING_EDGES
    return tuple(sorted({*study.thresholds, *fixed}))

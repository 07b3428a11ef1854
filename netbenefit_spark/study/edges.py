"""Score edges that are counted whatever the thresholds, for calibration and AUROC."""

# Finer near 0, where the scores of a rare outcome lie. Changing any changes the counts format.
CALIBRATION_EDGES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07) + tuple(
    percent / 100 for percent in range(10, 100, 5)
)
RANKING_EDGES = (
    (0.0001, 0.0002, 0.0005, 0.0015, 0.0125, 0.0175)
    + tuple(per_mille / 1000 for per_mille in (*range(1, 10), *range(15, 100, 10)))
    + tuple(percent / 100 for percent in range(1, 100))
)
BAND_EDGES = tuple(percent / 100 for percent in range(5, 100, 5))

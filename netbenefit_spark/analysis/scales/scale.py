"""What the analysis and the report need to know of a score, whatever its kind."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netbenefit_spark.arrays import Floats


@dataclass(frozen=True)
class Scale:
    """The scale of a predicted risk, on which a threshold is its own cut-off.

    Another kind of score is a subclass. Its tables are rebinned by fitted risk, so the rest of the
    analysis reads them as a risk's.
    """

    name: str
    edges: Floats  # the score at which each bucket starts, from bucket 1 on

    is_risk: ClassVar[bool] = True  # otherwise it has no calibration, and its cut-offs are fitted
    kind: ClassVar[str] = "model"

    @property
    def cutoffs(self) -> Floats:
        """The cut-off that flags from each bucket on, and then NaN, for flagging nobody."""
        return np.array([np.nan, *self.edges, np.nan])

    @property
    def alert_when(self) -> str:
        return "at or above"

    @property
    def share_tied(self) -> Floats | None:
        """The share of each bucket's pairs of rows that have equal scores, if it is known."""
        return None

    def optimism(self, thresholds: Floats) -> Floats:
        """Return how much net benefit is flattered by cut-offs that were fitted to these rows."""
        return 0 * thresholds

    def cutoff_at(self, threshold: float) -> float:
        """Return the cut-off that stands for a threshold, or NaN if that flags nobody."""
        return threshold

    def cutoff_in_words(self, cutoff: float) -> tuple[str, str]:
        """Return the cut-off, and the side of it that is flagged: "a score of 0.1" or "more"."""
        return f"a score of {cutoff:.5g}", "more"

    def data_cautions(self) -> list[str]:
        return []

    def assumptions(self) -> list[str]:
        return []

"""Settings that change the analysis, and not what is counted."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.names import suggestion
from netbenefit_spark.study.study import Study


@dataclass(frozen=True)
class Options:
    harm: Mapping[str, float] = field(default_factory=dict)
    prevalence: float | None = None
    thresholds: tuple[float, ...] | None = None  # default: the study's
    decision_threshold: float | None = None
    level: float = 0.95
    risk_bands: bool = False
    pool: str | None = None
    seed: int = 0

    def grid(self, study: Study) -> tuple[float, ...]:
        own = () if self.decision_threshold is None else (self.decision_threshold,)
        return tuple(sorted({*(self.thresholds or study.thresholds), *own}))

    def check(self, study: Study) -> None:
        if faults := [*self._faults(study), *self._pooling_faults(study)]:
            raise UsageError("\n".join(faults))

    def _faults(self, study: Study) -> Iterator[str]:
        if self.seed < 0:
            yield "--seed is a whole number from 0 up."
        for name, harm in self.harm.items():
            if name not in study.model_names:
                yield (
                    f'--harm: the study has no model "{name}". '
                    f"{suggestion(name, study.model_names)}"
                )
            if not 0 <= harm < math.inf:
                yield f"--harm is a cost per patient, from 0 up, not {harm:g}."
        for flag, value in (("--prevalence", self.prevalence), ("--level", self.level)):
            if value is not None and not 0 < value < 1:
                yield f"{flag} is between 0 and 1, not {value:g}."
        if self.prevalence is not None and study.time:
            yield "--prevalence cannot go with --time: case-control data give no risk over time."
        if self.risk_bands and not study.time:
            yield "--risk-bands needs --time and --horizon."
        if uncounted := sorted(set(self.grid(study)) - set(study.edges)):
            nearest = min(study.edges, key=lambda edge: abs(edge - uncounted[0]))
            yield (
                f"these counts have no threshold {uncounted[0]!r}; the nearest is {nearest!r}. "
                "Use that, or count again with the one you want."
            )

    def _pooling_faults(self, study: Study) -> Iterator[str]:
        if self.pool is None:
            return
        if not any(self.pool in grouping for grouping in study.groupings):
            yield (
                f"--pool {self.pool} needs counts made --by {self.pool}, or files named as sites: "
                "north=a.parquet south=b.parquet --pool site."
            )
        unsound = {
            "--weight": study.weight,
            "--prevalence": self.prevalence,
            "--time": study.time,
            "--patient (without --per-patient)": study.clustered,
        }
        for flag, given in unsound.items():
            if given:
                yield (
                    f"--pool cannot go with {flag}: its model needs plain counts of independent "
                    "patients."
                )

"""Settings that change the analysis, and not what is counted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from netbenefit_spark.study.names import suggestion
from netbenefit_spark.study.settings import SettingsGroup, setting
from netbenefit_spark.study.study import Grouping, Study
from netbenefit_spark.study.values import parsers
from netbenefit_spark.study.values.decision import threshold_from_cost_ratio
from netbenefit_spark.study.values.thresholds import (
    ThresholdSpec,
    check_threshold,
    parse_thresholds,
)

FALSE_ALARM = 0.05  # the chance that a result names any stratum as harmed, when none is


@dataclass(frozen=True, kw_only=True)
class Preference(SettingsGroup):
    cost_ratio: float | None = setting(
        "R", "how many needless interventions a missed case costs", parse=parsers.positive
    )
    decision_threshold: float | None = setting(
        "T",
        "the same preference as a threshold, 1 / (1 + cost ratio)",
        parse=lambda value: parse_thresholds(value)[0],
    )

    @property
    def threshold(self) -> float | None:
        """The user's preference, whichever way it was stated."""
        if self.cost_ratio is None:
            return self.decision_threshold
        return check_threshold(threshold_from_cost_ratio(self.cost_ratio))

    def with_own(self, thresholds: tuple[float, ...]) -> tuple[float, ...]:
        """Return these thresholds and the user's own, in order."""
        own = () if self.threshold is None else (self.threshold,)
        return tuple(sorted({*thresholds, *own}))

    def faults(self) -> Iterator[str]:
        if self.cost_ratio is not None and self.decision_threshold is not None:
            yield "--cost-ratio and --decision-threshold say the same thing: give one."


@dataclass(frozen=True, kw_only=True)
class Estimation(Preference):
    harm: Mapping[str, float] | None = setting(
        "MODEL=X",
        "a model's cost per patient, in true positives",
        parse=lambda harm: {model: parsers.from_zero(float(cost)) for model, cost in harm.items()},
        repeatable=True,
    )
    level: float = setting("L", "the level of the intervals", 0.95, parse=parsers.proportion)
    seed: int = setting(
        "N", "for P(useful), EVPI, cross-validation and pooling", 0, parse=parsers.from_zero
    )

    def harm_of(self, model: str) -> float:
        return (self.harm or {}).get(model, 0)


@dataclass(frozen=True, kw_only=True)
class Options(Estimation):
    thresholds: tuple[float, ...] | None = setting(
        "LIST",
        "0.05,0.1 or start:stop:step, among those counted",
        accepts=ThresholdSpec,
        parse=parse_thresholds,
    )
    prevalence: float | None = setting(
        "P", "the true prevalence, for case-control data", parse=parsers.proportion
    )
    capacity: float | None = setting(
        "SHARE", "at most this share of each stratum can be acted on", parse=parsers.share
    )
    pool: str | None = setting("COL", "random-effects pooling across this column's values")
    risk_bands: bool | None = setting(
        "",
        "estimate risk over time within bands of the score; by default, if follow-up depends on it",
        accepts=bool,
    )
    independent: bool = setting(
        "", "each row is a patient of its own, whatever ids or keys suggest", False
    )
    missing_score: Literal["drop", "no-alert"] | None = setting(
        "AS", "drop or no-alert: a row that a model did not score"
    )
    in_use: str | None = setting("MODEL", "the model that is live today; by default, the only one")
    as_meant: tuple[str, ...] = setting(
        "MODEL",
        "this score's input is right, though it looks like a mistake: judge it as it is",
        (),
        accepts=parsers.Texts,
        parse=parsers.listed,
        repeatable=True,
    )

    def thresholds_for(self, study: Study) -> tuple[float, ...]:
        return self.with_own(self.thresholds or study.thresholds)

    def model_in_use(self, study: Study) -> str | None:
        return self.in_use or (study.model_names[0] if len(study.scores) == 1 else None)

    def instructed(self, study: Study) -> Grouping:
        """Return the one grouping whose strata are told what to do. The others get findings."""
        return (self.pool,) if self.pool else next(iter(study.asked_groupings), ())

    def conflicts(self, study: Study) -> Iterator[str]:
        """Yield what these options ask that the study cannot give."""
        named = {
            "--harm": self.harm or (),
            "--as-meant": self.as_meant,
            "--in-use": [self.in_use] if self.in_use else (),
        }
        for flag, names in named.items():
            for name in names:
                if study.models_known and name not in study.model_names:
                    yield (
                        f'{flag}: the study has no model "{name}". '
                        f"{suggestion(name, study.model_names)}"
                    )
        if self.prevalence is not None and study.time:
            yield "--prevalence cannot go with --time: case-control data give no risk over time."
        obstacles = {
            "--capacity: a share of rows is no limit on alerts. Choose a cut-off by its alerts a "
            "day": self.capacity,
            "--prevalence: a case-control sample has no true rate of alerts": self.prevalence,
            "--independent: the alerts of one patient belong together": self.independent,
        }
        for why, is_given in obstacles.items() if study.silenced else ():
            if is_given:
                yield f"--silence cannot go with {why}."
        if self.risk_bands and not study.time:
            yield "--risk-bands needs --time and --horizon."
        if self.pool is not None and not any(self.pool in grouping for grouping in study.groupings):
            yield (
                f'--pool "{self.pool}" needs counts made --by "{self.pool}", or counts named as '
                "sites: north=a.parquet south=b.parquet, or as_site in Python."
            )


@dataclass(frozen=True, kw_only=True)
class Presentation(SettingsGroup):
    event_name: str = setting(
        "WORDS", 'what to call events in sentences, such as "deaths"', "true cases"
    )
    min_patients: int = setting(
        "N",
        "the report lists no smaller stratum, and rounds counts; 0 for exact figures",
        11,
        parse=parsers.from_zero,
    )
    name: str | None = setting(
        "NAME", "the name of this analysis, in the report and in --out-table"
    )

"""The policies that say which rows are counted. kernel/choosing.py applies each to the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from netbenefit_spark.study.dates import shown_length
from netbenefit_spark.study.names import spellings

if TYPE_CHECKING:
    from netbenefit_spark.study.study import Study

CASE = "case"
PATIENT_DAYS = "patient-days"


class Defaults(NamedTuple):
    """What the two choices that need no model are called."""

    treat_all: str = "treat everyone"
    treat_none: str = "treat no one"
    treating_all: str = "treating everyone"
    treating_none: str = "treating no one"
    either: str = "treating everyone or no one"

    @classmethod
    def of_alerts(cls, how_often: str = "once in each silence") -> "Defaults":
        whom, none = f"everyone {how_often}", "having no alerts"
        reviewing = f"reviewing {whom}"
        return cls(f"review {whom}", "have no alerts", reviewing, none, f"{reviewing} or {none}")

    @classmethod
    def of_capacity(cls, share: str) -> "Defaults":
        """Under a capacity, treat-all reaches only a random `share`, such as "5%"."""
        whom = f"a random {share}"
        return cls(
            f"treat {whom}", treating_all=f"treating {whom}", either=f"treating {whom} or no one"
        )

    @property
    def both(self) -> str:
        return f"{self.treating_all} and {self.treating_none}"


def true_positive_among(unit: str) -> str:
    """One patient's event makes many predictions true, so those are no cases."""
    return "true alert" if unit == "predictions" else CASE


@dataclass(frozen=True)
class Policy:
    """Every row counts. Other policies override what differs."""

    study: "Study"
    # Whether counts of some days or partitions of a table add to those of the others.
    adds_across_rows: ClassVar[bool] = True

    @property
    def key(self) -> list[str]:
        """Rows that agree in these columns decide together which of them are counted."""
        return []

    @property
    def silenced_key(self) -> list[str]:
        """An alert silences the later rows that agree with its row in these columns."""
        return []

    @property
    def order(self) -> str | None:
        """The column that orders the rows of one `key`."""
        return None

    @property
    def clustered(self) -> bool:
        """Whether several counted rows may be one patient's."""
        return bool(self.study.patient)

    @property
    def unit(self) -> str:
        """What a counted row is, in the plural."""
        return "predictions" if self.clustered else "patients"

    @property
    def true_positive(self) -> str:
        """What one true positive is. Only a CASE may be called by --event-name, or totalled."""
        return true_positive_among(self.unit)

    @property
    def defaults(self) -> Defaults:
        return Defaults()

    @property
    def question(self) -> str | None:
        """Which question the figures answer, where a patient's rows allow more than one."""
        if self.kept_of_patient:
            asked = f"is it worth acting once on a patient's {self.kept_of_patient}?"
        elif self.unit == "predictions":
            asked = "is it worth acting on every alert, even a repeat?"
        else:
            return None
        return asked + " For silenced alerts, give --silence." * bool(self.study.within)

    @property
    def kept_of_patient(self) -> str | None:
        """What each patient is counted by, such as their "first row". None if all rows count."""
        return None

    def faults(self) -> Iterator[str]:
        yield from ()


class OneRowEach(Policy):
    adds_across_rows = False

    @property
    def key(self) -> list[str]:
        return list(self.study.patient)

    @property
    def order(self) -> str | None:
        """Beside --unique-on, --order-by may be when a row was written, and not its time."""
        study = self.study
        is_timed = study.unique_on and (study.within or study.prediction_time)
        return study.moment if is_timed else study.order_by or study.moment

    @property
    def clustered(self) -> bool:
        return False

    def faults(self) -> Iterator[str]:
        if not self.study.patient:
            yield "--per-patient needs --patient, the column that identifies patients."


class FirstOrLastRow(OneRowEach):
    @property
    def kept_of_patient(self) -> str:
        return f"{self.study.per_patient} row"

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if not (self.study.order_by or self.study.moment):
            rule = self.study.per_patient
            yield f"--per-patient {rule} needs --order-by or --date to order the rows."


class HighestScore(OneRowEach):
    @property
    def kept_of_patient(self) -> str:
        return "highest score"

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.study.time:
            yield (
                "--per-patient max cannot go with --time: a patient's highest score uses "
                "what happened later in follow-up. Use first."
            )


class SilencedAlerts(Policy):
    """Every row is counted, and kernel/alerts also replays the alerts of each key."""

    @property
    def silenced_key(self) -> list[str]:
        return list(self.study.joined_on)

    @property
    def unit(self) -> str:
        return PATIENT_DAYS

    @property
    def defaults(self) -> Defaults:
        silence = self.study.silence
        if not silence:
            return Defaults.of_alerts("at every prediction")
        return Defaults.of_alerts(f"every {shown_length(silence).removeprefix('1 ')}")

    @property
    def question(self) -> str:
        if not (silence := self.study.silence):
            return "is it worth acting on every alert, with no silence, if each event counts once?"
        return (
            "is it worth acting on alerts, if each silences the patient's next ones for "
            f"{shown_length(silence)}?"
        )

    def faults(self) -> Iterator[str]:
        study = self.study
        if not study.within:
            yield "--silence needs --within and --event-time, which say when an alert is in time."
        obstacles = {
            "--per-patient: one row of a patient shows no run of alerts": study.per_patient,
            "--weight: a sample of rows fires other alerts than all rows do": study.weight,
            "--independent: the alerts of one patient belong together": study.independent,
        }
        yield from (f"--silence cannot go with {why}." for why, given in obstacles.items() if given)
        needed = [*study.joined_on, study.moment or ""]
        if study.unique_on and not all(spellings(name, study.unique_on) for name in needed):
            yield (
                "with --silence, --unique-on must have the key of --labels-on and the time of the "
                "prediction: a later row cannot take back an alert that has fired."
            )


def policy_of(study: "Study") -> Policy:
    if study.silence is not None:
        return SilencedAlerts(study)
    kinds = {None: Policy, "first": FirstOrLastRow, "last": FirstOrLastRow, "max": HighestScore}
    return kinds[study.per_patient](study)

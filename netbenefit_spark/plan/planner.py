"""Making the plan, from listings, footers and the store. Nothing is counted or written."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from netbenefit_spark.kernel.kernel import Recipe
from netbenefit_spark.locations import Location
from netbenefit_spark.plan import store_folders
from netbenefit_spark.plan.events import Events
from netbenefit_spark.plan.held_keys import HeldKeys
from netbenefit_spark.plan.history import History
from netbenefit_spark.plan.jobs import Bundle, Engine, Part, Scan, days_replayed
from netbenefit_spark.plan.label_sources import JoinedLabels, LabelSource, unread
from netbenefit_spark.plan.plan import Plan, Portion, Shelf, Upkeep
from netbenefit_spark.plan.predictions import Predictions
from netbenefit_spark.plan.standing_labels import with_standing_labels
from netbenefit_spark.plan.store_keys import Keys, folder_of, obstacle_to_reuse
from netbenefit_spark.plan.survey import Survey
from netbenefit_spark.plan.watched_days import beside_the_window, label_days
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.inputs import Dates, Execution, Inputs
from netbenefit_spark.study.names import is_id_name
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.join.matching import EventMatching, Labels, Matching
from netbenefit_spark.tables.source import Source, bytes_in

# Labels with no day are looked for among all the predictions ever made, if those are this small.
_QUICK_SEARCH_BYTES = 256 << 20


class Planner:
    def __init__(
        self,
        engine: Engine,
        sources: Sequence[Source],
        study: Study,
        inputs: Inputs,
        dates: Dates,
        execution: Execution,
        zone_is_given: bool,
        threshold: float | None,
    ) -> None:
        """`sources` are the predictions, and then the labels if they are apart.

        `threshold` is the decision threshold, at which a nightly job is monitored.
        """
        sources = with_standing_labels(engine, sources, study, inputs, dates.as_of)
        self._engine, self._sources, self._inputs = engine, sources, inputs
        self._dates, self._checks = dates, execution.data_checks
        unused = sources[0].unused_ids()
        self._study = replace(study, unused_ids=tuple(filter(is_id_name, unused)))
        self._sampled = tuple(name for name in unused if not is_id_name(name))
        self._obstacle = obstacle_to_reuse(study, sources) if execution.store else None
        usable = execution.store and not self._obstacle
        self._store = Location.of(execution.store or "") if usable else None
        self._fault: OSError | None = None
        self._zone_is_given = zone_is_given
        self._monitored = () if threshold is None or not dates.as_of else (threshold,)
        self._held: HeldKeys | None = None

    def plan(self, reason: str, admit: Callable[[Sequence[Part]], None]) -> Plan:
        """`reason` is why this engine runs. `admit` raises NeedsSpark to turn work down."""
        window, source = self._dates.days, self._sources[0]
        as_of = self._dates.as_of if self._checks else None
        folder = self._folder(self._study, self._sources)
        kept = self._from_store(lambda: store_folders.kept_spans(folder), {}) if folder else None
        survey = Survey(kept)
        predictions = Predictions(source, self._study, survey, self._bounded_key())
        labels = self._label_source(predictions)

        beside = beside_the_window(window, as_of) if as_of else []
        predictions.ask_for_spans(window, beside, bool(folder))
        labels.ask_for_spans(bool(folder))
        admit(survey.parts)
        survey.read(self._engine)
        labels.learn_from_survey()
        if folder and self._store and source.lookups:
            self._held = HeldKeys(predictions, folder, self._store)
            self._find_held_keys(self._held, predictions, beside, admit)

        counted = self._window(predictions, labels, folder)
        watched = self._watched(predictions, beside) if beside else []
        days, search = self._label_search(labels, counted.bundles)
        upkeep = self._upkeep(counted, survey, kept)
        plan = Plan(
            self._engine,
            reason,
            labels,
            counted,
            watched,
            days,
            search,
            [*survey.parts, *(self._held.read if self._held else ())],
            upkeep,
            self._obstacle,
        )
        admit(plan.to_read)
        labels.look_for_contradictions(self._engine)
        return plan

    def _find_held_keys(
        self,
        held: HeldKeys,
        predictions: Predictions,
        beside: Sequence[Window],
        admit: Callable[[Sequence[Part]], None],
    ) -> None:
        counted = {p.name: p for p in predictions.in_window(self._dates.days)}
        near = [partition for days in beside for partition in predictions.in_window(days)]
        if held.across_keys:
            near += predictions.by_folder(days_replayed(self._study, self._dates.days))
        watched = {p.name: p for p in near if p.name not in counted}
        entries = self._from_store(lambda: store_folders.entries(held.folder), [])
        needed, wanted = (held.load(list(some.values()), entries) for some in (counted, watched))
        admit([*needed, *wanted])
        held.gather(self._engine, needed)
        held.gather(self._engine, wanted, optional=True)

    def _bounded_key(self) -> str | None:
        """Return the part of the labels' key that is likeliest to rise with time."""
        names = [name for name, _ in self._inputs.labels_on]
        return next(filter(is_id_name, names), names[0] if names else None)

    def _label_source(self, predictions: Predictions) -> LabelSource:
        inputs, study = self._inputs, self._study
        if not inputs.joined:
            return LabelSource()
        rules = study, inputs.labels_on, inputs.labels_partition, inputs.unmatched == "non-event"
        if study.within:
            matching = EventMatching(*rules, zone_is_given=self._zone_is_given)
            return Events(predictions, self._sources[1], matching, self._dates)
        return JoinedLabels(predictions, Labels(self._sources[1], Matching(*rules)))

    def _window(
        self, predictions: Predictions, labels: LabelSource, folder: Location | None
    ) -> Portion:
        study, window = replace(self._study, follow_up_end=labels.follow_up_end), self._dates.days
        totals = bool(self._dates.as_of or (self._checks and labels.assumes_non_events))
        recipe = Recipe(
            study, window, totals, self._monitored, sampled=self._sampled, sampled_days=window
        )
        history = History(predictions, labels, window) if study.silenced else None
        bundles = (
            history.in_window
            if history
            else [
                Bundle(partitions, labels.partitions_for(partitions), predictions.days(partitions))
                for partitions in predictions.bundled(window)
            ]
        )
        scan = Scan("counts", predictions.source, recipe, labels.table, notes_matches=self._checks)
        keys = Keys(scan.source, labels, study, self._held)
        return Portion(scan, bundles, self._shelf(folder, keys), history)

    def _watched(self, predictions: Predictions, sides: Sequence[Window]) -> list[Portion]:
        study = self._study.without_labels()
        source = predictions.source.narrowed(study.columns, filtered=True)
        keys = Keys(source, LabelSource(), study, self._held)
        shelf = self._shelf(self._folder(study, [source]), keys)
        return [
            Portion(
                Scan(
                    "daily_totals",
                    source,
                    Recipe(study, days, True, self._monitored),
                    optional=True,
                ),
                [Bundle([p], days=predictions.days([p])) for p in predictions.in_window(days)],
                shelf,
            )
            for days in sides
        ]

    def _label_search(
        self, labels: LabelSource, counted: Sequence[Bundle]
    ) -> tuple[Window | None, Part | None]:
        """Return the days whose labels to check, and what to read for that besides the counting."""
        if not (self._checks and isinstance(labels, JoinedLabels)):
            return None, None
        days = labels.countable_days(label_days(self._dates))
        if labels.are_all_met(self._dates.days):
            bundles = unread(labels.of_days(days), counted)
        else:
            quick = 0 < bytes_in(self._sources[0].partitions) < _QUICK_SEARCH_BYTES
            bundles = list(labels.search(days).bundles) if quick else []
        scan = replace(labels.scan_of_keys(days), optional=True)
        return days, Part(scan, bundles) if bundles else None

    def _folder(self, study: Study, sources: Sequence[Source]) -> Location | None:
        store, sql = self._store, self._engine.sql_settings()
        return store and folder_of(store, study, sources, self._inputs, sql)

    def _shelf(self, folder: Location | None, keys: Keys) -> Shelf | None:
        if folder is None:
            return None
        entries = self._from_store(lambda: store_folders.entries(folder), [])
        return Shelf(folder, {entry.key: entry.file for entry in entries}, keys)

    def _upkeep(self, counted: Portion, survey: Survey, kept: dict[str, Any] | None) -> Upkeep:
        shelf, store = counted.shelf, self._store
        if not (shelf and store):
            return Upkeep()
        outdated = shelf.keys.outdated(shelf.folder, store, counted.bundles, self._dates.days)
        listed, spans = self._from_store(lambda: list(outdated), []), survey.to_keep()
        return Upkeep(listed, None if spans == kept else spans, self._fault, self._held)

    def _from_store(self, look: Callable[[], Any], otherwise: Any) -> Any:
        """A store that is out of reach only slows the run."""
        try:
            return look()
        except OSError as error:
            self._fault = self._fault or error
            return otherwise

"""Pass the results of a run's tasks to the writer, and report progress."""

from collections import defaultdict

from multiverse.api.workspace import ProgressCallback
from multiverse.engine.plan import Plan
from multiverse.engine.tasks import TaskFailure
from multiverse.errors import format_list
from multiverse.inference.universe_result import (
    ClosedFormResult,
    HeldOutLikelihoods,
    ItemReport,
    UnitInfluence,
    UniverseFailure,
    UniverseResult,
)
from multiverse.notices import Notice
from multiverse.results.tables.closed_forms import build_closed_form_tables
from multiverse.results.tables.influence import build_influence_table
from multiverse.results.writer import ResultsWriter


class ResultCollector:
    """The `ResultReceiver` of a run."""

    def __init__(self, plan: Plan, writer: ResultsWriter, report_progress: ProgressCallback) -> None:
        self._plan, self._writer, self._report_progress = plan, writer, report_progress
        self._universe_count = 0
        self._reference: UniverseResult | None = None
        self._closed_forms: ClosedFormResult | TaskFailure | None = None
        self._influence: UnitInfluence | TaskFailure | None = None
        self._universe_failure_messages: set[str] = set()
        self._failed_calibrations_by_message: defaultdict[str, list[str]] = defaultdict(list)

    def receive_universe(self, universe_id: str, result: UniverseResult | TaskFailure) -> None:
        if isinstance(result, TaskFailure):
            self._writer.add_outcome(UniverseFailure(universe_id, result.message))
            self._universe_failure_messages.add(result.message)
        else:
            self._writer.add_outcome(result)
            if universe_id == self._plan.grid.reference_id:
                self._reference = result
        self._universe_count += 1
        self._report_progress("universes", self._universe_count, len(self._plan.grid.universes))

    def receive_item_report(self, calibration_id: str, result: ItemReport | TaskFailure) -> None:
        if isinstance(result, TaskFailure):
            self._failed_calibrations_by_message[result.message].append(calibration_id)
        else:
            self._writer.add_items(result)

    def receive_held_out(self, result: HeldOutLikelihoods | TaskFailure) -> None:
        # Missing held-out likelihoods are reported with the stacking weights.
        if not isinstance(result, TaskFailure):
            self._writer.add_held_out(result)

    def receive_closed_forms(self, result: ClosedFormResult | TaskFailure) -> None:
        self._closed_forms = result

    def receive_influence(self, result: UnitInfluence | TaskFailure) -> None:
        self._influence = result

    def finalize_results(self) -> list[Notice]:
        """Write the remaining tables, and return notices of the failures that no universe reports."""
        notices = [
            Notice(
                f"The table items omits the calibrations {format_list(sorted(calibration_ids))}. {message}",
                "warning",
                "Some item parameters are missing; the estimates of the groups are not affected.",
            )
            for message, calibration_ids in sorted(self._failed_calibrations_by_message.items())
            if message not in self._universe_failure_messages
        ]
        if isinstance(self._closed_forms, TaskFailure):
            notices.append(
                Notice(
                    "The tables item_effects and linking_errors are missing, because the groups could not be "
                    f"fitted alone and linked. {self._closed_forms.message}",
                    "warning",
                    "Two tables are missing; the estimates of the groups are not affected.",
                )
            )
        elif self._closed_forms is not None:
            tables = build_closed_form_tables(self._closed_forms, self._plan.layout, self._reference)
            for name, table in tables.items():
                self._writer.add_table(name, table)
        return notices + self._write_influence()

    def _write_influence(self) -> list[Notice]:
        """Write `influence`, empty without a usable reference, and return a notice if its task failed."""
        has_reference = self._reference is not None and self._reference.degeneracy is None
        result = self._influence if has_reference else None
        influence = None if isinstance(result, TaskFailure) else result
        self._writer.add_table("influence", build_influence_table(self._plan.layout, influence))
        if not isinstance(result, TaskFailure):
            return []
        text = f"The table influence is empty, because it could not be computed. {result.message}"
        return [Notice(text, "warning", "A result may rest on one unit of items without being listed.")]

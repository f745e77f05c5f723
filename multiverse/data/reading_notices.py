"""Notices of what the reading of a cycle excluded, or interpreted without a rule in the spec."""

from collections.abc import Collection, Sequence

from multiverse.data.preparation.reshaping import RowFilter
from multiverse.data.preparation.value_labels import find_inferred_missing_labels
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.read_plan import FilePlan
from multiverse.data.study import OMITTED
from multiverse.errors import format_list
from multiverse.notices import Notice


def build_reading_notices(
    raw_cycle: RawCycle,
    plans: Sequence[FilePlan],
    row_filters: Sequence[RowFilter],
    logical_items: Collection[int],
) -> list[Notice]:
    """Return the notices. `logical_items` are the indices of the items that hold TRUE and FALSE as text."""
    notices = [
        Notice(
            f"`{row_filter.spec_key}: "
            f"{{{row_filter.column}: [{format_list(row_filter.values)}]}}` leaves out "
            f"{row_filter.removed_count:,} row(s){raw_cycle.location}.",
            "info",
            "The results describe the remaining students.",
        )
        for row_filter in row_filters
        if row_filter.removed_count
    ]
    items = list(enumerate(row["item"] for row in raw_cycle.items))
    label_scored_indices = {
        index for plan in plans for index, (_, rule) in plan.rules.items() if rule.is_from_labels
    }
    label_scored_items = [item for index, item in items if index in label_scored_indices]
    if label_scored_items:
        notices.append(
            Notice(
                f"{len(label_scored_items)} item(s){raw_cycle.location} are scored by their value labels: "
                f"{format_list(label_scored_items, 4)}.",
                "info",
                "The scores are right if the labels are.",
                items=tuple(label_scored_items),
            )
        )
    logical_names = [item for index, item in items if index in logical_items]
    if logical_names:
        notices.append(
            Notice(
                "TRUE is scored 1 and FALSE 0 in "
                f"{format_list(logical_names)}{raw_cycle.location}. If they are "
                "raw answers instead, give a recode such as `false=1; true=0` in a column "
                "`scores` of the item "
                "table.",
                "warning",
                "If these are raw answers, the items whose key is FALSE are reversed.",
                items=tuple(logical_names),
            )
        )
    notices += _report_inferred_omissions(raw_cycle, plans)
    for plan in plans:
        notices += plan.source.notices
        absent_items = [item for index, item in items if index not in plan.rules]
        if absent_items:
            notices.append(
                Notice(
                    f"{plan.source.name} has no column for {format_list(absent_items)}, which count as not "
                    "administered.",
                    "info",
                    "The students of that file are scored on the other items.",
                    items=tuple(absent_items),
                )
            )
    return notices


def _report_inferred_omissions(raw_cycle: RawCycle, plans: Sequence[FilePlan]) -> list[Notice]:
    """Return a notice of the codes that are read as omitted although their label only says missing."""
    if not raw_cycle.spec.labels or raw_cycle.spec.preset:
        return []
    labelled_codes = {
        f"{code} ('{label}')": None
        for plan in plans
        for column, rule in plan.rules.values()
        for code, label in find_inferred_missing_labels(plan.source.labels.get(column, {})).items()
        if rule.score_code(code) == OMITTED and code not in raw_cycle.spec.codes.omitted
    }
    if not labelled_codes:
        return []
    return [
        Notice(
            f"The code(s) {format_list(labelled_codes)}{raw_cycle.location} are read as omitted, "
            "because another "
            "code is labelled as not administered. Declare them in `codes` if they mean something else.",
            "warning",
            "The choice `omitted` decides how these responses are scored.",
        )
    ]

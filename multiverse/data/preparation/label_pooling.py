"""Pooling of a column's value labels over files, each of which may lack the labels that it does not use.

R's `factor` and `droplevels` keep only the levels that occur. In a country without partial credit, full
credit would then score 1 instead of 2.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from multiverse.data.formats.source import Labels, Source
from multiverse.data.preparation.conversion import normalize_code, normalize_name
from multiverse.data.preparation.value_labels import classify_label


def pool_labels(sources: Sequence[Source], other_cycle_sources: Sequence[Source] = ()) -> list[Source]:
    """Return `sources`, each labelled column with the union of its labels in all of them.

    A column keeps its own labels if the files give one code two meanings. From `other_cycle_sources` only
    factor levels are taken, because numeric codes may change their meaning between cycles.
    """
    if len(sources) + len(other_cycle_sources) < 2:
        return list(sources)
    return _add_labels(sources, _collect_label_sets(sources, other_cycle_sources))


def pool_factor_levels(sources: Sequence[Source]) -> list[Source]:
    """Return `sources`, whose cycles are unknown, each factor with the union of its levels in all of them."""
    return _add_labels(sources, _collect_label_sets((), sources))


def _collect_label_sets(
    sources: Sequence[Source], factor_sources: Sequence[Source]
) -> dict[str, list[Labels]]:
    """Return the distinct label sets by normalized column name; of `factor_sources`, only factor levels."""
    label_sets: dict[str, list[Labels]] = defaultdict(list)
    for index, source in enumerate([*sources, *factor_sources]):
        for column, labels in source.labels.items():
            column_sets = label_sets[normalize_name(column)]
            if (
                labels
                and labels not in column_sets
                and (index < len(sources) or _is_factor_label_set(labels))
            ):
                column_sets.append(labels)
    return label_sets


def _add_labels(sources: Sequence[Source], label_sets: Mapping[str, Sequence[Labels]]) -> list[Source]:
    def pool_column(column: str, labels: Labels) -> Labels:
        is_factor = _is_factor_label_set(labels)
        pooled_labels = dict(labels)
        for other_labels in label_sets[normalize_name(column)] if labels else ():
            if other_labels == labels or _is_factor_label_set(other_labels) != is_factor:
                continue
            for code, label in other_labels.items():
                if _get_meaning(pooled_labels.setdefault(code, label)) != _get_meaning(label):
                    return labels
        return pooled_labels

    return [
        replace(
            source, labels={column: pool_column(column, labels) for column, labels in source.labels.items()}
        )
        for source in sources
    ]


def _is_factor_label_set(labels: Labels) -> bool:
    return all(code == normalize_code(label) for code, label in labels.items())


def _get_meaning(label: str) -> str:
    return classify_label(label) or normalize_name(label)

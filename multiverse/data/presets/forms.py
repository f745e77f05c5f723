"""Items with several forms, such as a paper and a digital one, each in its own column.

An item table lists such columns in one `column` entry, as in `ME52024|MP52024`.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from multiverse.data.formats.source import Labels, Source
from multiverse.data.preparation import value_labels
from multiverse.data.preparation.conversion import build_categorical, convert_to_texts, normalize_code
from multiverse.data.preparation.item_table import MODEL_COLUMNS, ItemRow
from multiverse.data.preparation.scoring import map_missing_codes
from multiverse.data.study import NOT_ADMINISTERED
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice
from multiverse.spec.schema.data import Codes

FORM_SEPARATOR = "|"
# The precedence of one student's values in the forms of an item.
_ABSENT, _MISSING, _ANSWERED = range(3)
_MAX_CONFLICT_SHARE = 0.01


def _have_compatible_scores(form_labels: Sequence[Labels]) -> bool:
    """Return whether the union of `form_labels` scores every code as each form's own labels do."""
    merged_scores = value_labels.infer_scores(merge_labels(form_labels))
    return all(value_labels.infer_scores(labels).items() <= merged_scores.items() for labels in form_labels)


def merge_labels(form_labels: Sequence[Labels]) -> Labels:
    return {code: label for labels in reversed(form_labels) for code, label in labels.items()}


def merge_form_rows(rows: Sequence[ItemRow], labels: Mapping[str, Labels]) -> list[ItemRow]:
    """Merge the `rows` with equal item names. Forms that are scored differently stay separate items.

    `labels` holds the value labels by column. Of separate forms, all but the first get the suffix `_COLUMN`.
    """
    forms_by_item: dict[str, list[ItemRow]] = {}
    for row in rows:
        forms_by_item.setdefault(row["item"], []).append(row)
    merged_rows: list[ItemRow] = []
    for first, *others in forms_by_item.values():
        columns = [form["column"] for form in (first, *others)]
        is_same_model = all(
            form.get(key) == first.get(key) for form in others for key in (*MODEL_COLUMNS, "scores")
        )
        if is_same_model and _have_compatible_scores([labels[column] for column in columns]):
            merged_rows.append({**first, "column": FORM_SEPARATOR.join(columns)})
        else:
            merged_rows += [first, *({**form, "item": f"{form['item']}_{form['column']}"} for form in others)]
    return merged_rows


def add_merged_columns(
    source: Source, rows: Sequence[ItemRow], codes: Sequence[Codes], notices: list[Notice]
) -> Source:
    """Return `source` with a column for each `column` entry of `rows` that lists several forms.

    It holds the value of the form that the student was given. `codes` are the missing codes of the preset
    and of the spec. Reading the column appends to `notices`.
    """
    entries = [row.get("column", "") for row in rows]
    form_columns = {
        entry: list(filter(None, map(source.find_column, entry.split(FORM_SEPARATOR))))
        for entry in entries
        if FORM_SEPARATOR in entry and not source.find_column(entry)
    }
    form_columns = {entry: columns for entry, columns in form_columns.items() if columns}
    if not form_columns:
        return source
    form_labels = {
        entry: [source.labels.get(column, {}) for column in columns]
        for entry, columns in form_columns.items()
    }
    conflicts = [entry for entry, labels in form_labels.items() if not _have_compatible_scores(labels)]
    if conflicts:
        raise DataError(
            f"The value labels of {source.name} score the forms in {format_list(conflicts)} differently. "
            "List each form as its own item."
        )
    declared_codes = {
        code: response for entry in codes for code, response in map_missing_codes(entry).items()
    }

    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        stored_columns = dict.fromkeys(form for name in columns for form in form_columns.get(name, [name]))
        for chunk in source.iter_chunks(list(stored_columns), numeric_columns):
            merged_columns = {
                name: _coalesce_forms(source, chunk[form_columns[name]], declared_codes, notices)
                for name in columns
                if name in form_columns
            }
            yield pd.concat([chunk, pd.DataFrame(merged_columns, index=chunk.index)], axis=1)

    return replace(
        source,
        columns=(*source.columns, *form_columns),
        iter_chunks=iter_chunks,
        labels={**source.labels, **{entry: merge_labels(labels) for entry, labels in form_labels.items()}},
    )


def _compute_precedence(code: str, labels: Labels, declared_codes: Mapping[str, int]) -> int:
    missing_kind = value_labels.find_missing_codes(labels).get(code)
    if missing_kind:
        return _ABSENT if missing_kind == "not_administered" else _MISSING
    if not code:
        return _ABSENT
    if code in declared_codes and code not in labels:
        return _ABSENT if declared_codes[code] == NOT_ADMINISTERED else _MISSING
    return _ANSWERED


def _coalesce_forms(
    source: Source, forms: pd.DataFrame, declared_codes: Mapping[str, int], notices: list[Notice]
) -> pd.Categorical:
    """Return each student's value of highest precedence; of two answers, the first form's.

    Raises `DataError` if so many students answered two forms that these are probably different items.
    """
    texts: list[str] = []
    value_indices, precedences = np.empty((2, forms.shape[1], len(forms)), dtype=np.int32)
    for index, name in enumerate(forms.columns):
        column, labels = convert_to_texts(forms[name]), source.labels.get(name, {})
        value_precedences = [
            _compute_precedence(normalize_code(text), labels, declared_codes) for text in column.categories
        ]
        precedences[index] = np.array([*value_precedences, _ABSENT])[column.codes]
        value_indices[index] = np.where(column.codes < 0, -1, column.codes.astype(np.int32) + len(texts))
        texts += column.categories.tolist()
    answer_counts = (precedences == _ANSWERED).sum(axis=0)
    conflict_count = np.count_nonzero(answer_counts > 1)
    if conflict_count:
        names = format_list(forms.columns)
        message = f"{source.name}: {conflict_count:,} student(s) answered more than one of {names}"
        if conflict_count > _MAX_CONFLICT_SHARE * np.count_nonzero(answer_counts):
            raise DataError(f"{message}, which are listed as forms of one item. List each as its own item.")
        notices.append(
            Notice(
                f"{message}; the first counts.",
                "info",
                "The other answers of these students are not used.",
                items=tuple(forms.columns),
            )
        )
    return build_categorical(value_indices[precedences.argmax(axis=0), np.arange(len(forms))], texts)

"""Descriptive statistics of a study's groups, shown by `plan`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED, Study
from multiverse.data.validation.connectivity import find_scored_items


def summarize_groups(study: Study) -> pd.DataFrame:
    """Return one row per group, ordered by cycle and country.

    `items` counts the items with at least one score in the group, and `link_items` those of them that occur
    in another cycle. `omitted` and `not_reached` are unweighted proportions of the administered responses.
    `schools` is missing if no school column is specified.
    """
    cycle_counts = np.bincount(np.concatenate([cycle.items for cycle in study.cycles]))
    tables = []
    for cycle in study.cycles:
        has_scores = find_scored_items(cycle)
        omitted_counts, not_reached_counts, not_administered_counts = (
            np.bincount(cycle.country, (cycle.responses == code).sum(axis=0, dtype=np.int32))
            for code in (OMITTED, NOT_REACHED, NOT_ADMINISTERED)
        )
        student_counts = np.bincount(cycle.country)
        administered_counts = student_counts * len(cycle.items) - not_administered_counts
        school_counts: Sequence[int | None] = [None] * len(student_counts)
        if cycle.school is not None:
            first_student_indices = np.unique(cycle.school, return_index=True)[1]
            school_counts = np.bincount(cycle.country[first_student_indices]).tolist()
        columns = {
            "country": cycle.countries,
            "cycle": cycle.name,
            "students": student_counts,
            "schools": pd.array(school_counts, dtype="Int64"),
            "items": has_scores.sum(axis=1),
            "link_items": has_scores[:, cycle_counts[cycle.items] > 1].sum(axis=1),
            "omitted": omitted_counts / administered_counts,
            "not_reached": not_reached_counts / administered_counts,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)

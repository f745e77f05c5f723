"""Factories for a small study, and helpers that load it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from multiverse.data.loading import load_study
from multiverse.errors import DataError
from multiverse.spec.requests import ErrorRequest, EstimationRequest
from multiverse.spec.schema.data import DataSpec

ITEMS = [f"I{number}" for number in range(1, 7)]
NO_ERRORS = EstimationRequest(errors=ErrorRequest(sampling=False, linking=False))


def make_students(countries=("AAA", "BBB"), group_size=20, items=ITEMS, seed=0):
    """Return dichotomous scores as floats, with five schools per country and unequal weights."""
    generator = np.random.default_rng(seed)
    student_count = len(countries) * group_size
    columns = {
        "country": np.repeat(countries, group_size),
        "school": np.arange(student_count) % 5 + 1,
        "weight": generator.integers(100, 2000, student_count) / 16,
    }
    return pd.DataFrame(
        columns | {item: generator.integers(0, 2, student_count).astype(float) for item in items}
    )


def load_responses(responses, request=NO_ERRORS, directory=Path(), **keys):
    defaults = (
        {} if "preset" in keys else {"items": {"columns": "I*"}, "country": "country", "weight": "weight"}
    )
    return load_study(DataSpec.model_validate(defaults | {"responses": responses} | keys), directory, request)


def get_load_error(responses, request=NO_ERRORS, **keys):
    """Return the message of the `DataError` that loading must raise."""
    with pytest.raises(DataError) as error_info:
        load_responses(responses, request, **keys)
    return str(error_info.value)


def get_item_responses(study, item, cycle_index=0):
    cycle = study.cycles[cycle_index]
    return cycle.responses[cycle.items.tolist().index(study.items.names.index(item))].tolist()


def load_fingerprints(responses, request=NO_ERRORS, **keys):
    return [cycle.fingerprint for cycle in load_responses(responses, request, **keys).cycles]


def has_notice(study, *substrings):
    return any(all(substring in notice.text for substring in substrings) for notice in study.notices)


def repeat_values(values, length=40):
    return [values[index % len(values)] for index in range(length)]

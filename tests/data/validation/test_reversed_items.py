"""Items that were reversed on purpose are found, and no others."""

from pathlib import Path

import numpy as np
import pytest

import multiverse
from multiverse.data.loading import load_study
from multiverse.data.validation.reversed_items import check_item_directions
from multiverse.errors import DataError
from multiverse.spec.schema.data import DataSpec
from tests.data.study_factory import NO_ERRORS

DESIGNS = {
    "complete": {"booklets": 1},
    "rotated": {"booklets": 8},
    "targeted": {"booklet_targeting": 0.6},
    "adaptive": {"stages": 3, "link_units": 12},
}


def simulate_study(design):
    simulation = multiverse.simulate(countries=4, students=2000, **DESIGNS[design])
    return load_study(simulation.data_spec(), Path(), NO_ERRORS)


def reverse_and_check(study, item_indices, countries=range(4)):
    (cycle,) = study.cycles
    for item in item_indices:
        scores = cycle.responses[item]
        is_changed = (scores >= 0) & np.isin(cycle.country, countries)
        scores[is_changed] = study.items.max_scores[item] - scores[is_changed]
    return check_item_directions(cycle, study.items, "")


@pytest.mark.parametrize("design", DESIGNS)
def test_reversed_items_are_named_with_their_groups(design):
    study = simulate_study(design)
    assert not study.notices
    names, last = study.items.names, len(study.items.names) - 1

    (notice,) = reverse_and_check(study, [1], countries=[2])
    assert (notice.severity, notice.items, notice.groups) == ("serious", (names[1],), ("C03",))
    assert f"{names[1]} (in C03)" in notice.text

    (notice,) = reverse_and_check(study, [last])
    assert notice.items == (names[1], names[last]) and len(notice.groups) == 4


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("countries", "expected"), [(range(4), "C01, C02, C03, C04:"), ([1], "C02:")])
def test_half_reversed_test_is_rejected(design, countries, expected):
    study = simulate_study(design)
    with pytest.raises(DataError, match=f"direction of the scale is unknown in {expected}"):
        reverse_and_check(study, range(0, len(study.items.names), 2), countries)


def test_shared_cases(shared):
    directory = shared / "cases/reversed-items"
    notices = multiverse.run(directory / "spec_one.yaml", workers=1, cache=False).notices
    assert notices.loc[0, ["severity", "items"]].tolist() == ["serious", "Q01"]
    with pytest.raises(DataError, match="direction of the scale is unknown"):
        multiverse.plan(directory / "spec.yaml")


def test_no_item_of_pisa_2006_is_flagged():
    study = load_study(DataSpec(example="pisa2006_reading"), Path(), NO_ERRORS)
    assert not [notice for notice in study.notices if notice.severity != "info"]

"""Notices of a change of test mode or of missing codes between cycles."""

from types import SimpleNamespace

import numpy as np
import pytest

from multiverse.data.presets.modes import detect_modes
from multiverse.spec.schema.data import CycleSpec
from tests.data.study_factory import ITEMS, load_responses, make_students


def load_cycles(earlier, later, **keys):
    cycles = {
        name: {"responses": make_students(group_size=200, seed=int(name))} | section
        for name, section in (("2012", earlier), ("2015", later))
    }
    return load_responses(None, cycles=cycles, **keys)


def test_declared_mode_change_is_serious():
    (notice,) = load_cycles({"mode": "paper"}, {"mode": "computer"}).notices
    assert notice.text == "The test mode changes from paper in 2012 to computer in 2015."
    assert (notice.severity, notice.groups) == ("serious", ("AAA 2012", "BBB 2012", "AAA 2015", "BBB 2015"))
    assert not load_cycles({"mode": "paper"}, {"mode": "paper"}).notices
    assert not load_cycles({"mode": "paper"}, {}).notices


@pytest.mark.parametrize(
    ("preset", "column", "expected"),
    [
        ("pisa2000", "R055Q01", {"paper"}),
        ("pisa2015", "CR055Q01S", {"computer"}),
        ("pisa2015", "PR055Q01S", {"paper"}),
        ("timss", "M052024", {"paper"}),
        ("timss", "MP52024|ME52024", {"paper", "computer"}),
        ("pirls", "R021Y01M", {"paper"}),
        ("pirls", "RE21Y01", {"computer"}),
        (None, "CR055Q01S", set()),
    ],
)
def test_presets_infer_the_mode_from_the_scored_columns(preset, column, expected):
    items = [{"item": "A", "column": column}, {"item": "B", "column": "not_taken"}]
    raw_cycle = SimpleNamespace(spec=CycleSpec(preset=preset), items=items, responses=np.array([[1], [-1]]))
    assert detect_modes(raw_cycle) == expected


@pytest.mark.parametrize(("code", "label"), [("omitted", "omitted"), ("not_reached", "not reached")])
def test_missing_code_of_only_one_cycle_is_serious(code, label):
    frame = make_students(group_size=200)
    frame.loc[::4, "I6"] = 9
    coded, codes = {"responses": frame}, {code: [9]}
    (notice,) = load_cycles({}, coded, codes=codes).notices
    assert f"4.2% of the responses to the link items are {label} in 2015, and none in 2012" in notice.text
    assert (notice.severity, notice.items) == ("serious", tuple(ITEMS))
    assert not load_cycles(coded, coded, codes=codes).notices

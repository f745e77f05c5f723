"""How a cycle is recognized as adaptive: by `data.adaptive`, by its preset, or from the responses."""

from dataclasses import replace

import pytest

import multiverse
from multiverse.data.adaptivity import find_adaptive_reason
from multiverse.data.formats import wrap_dataframe
from multiverse.data.presets.application import apply_preset
from multiverse.errors import DataError
from multiverse.spec.schema.data import CycleSpec
from tests.scaling.studies import edit_data


@pytest.fixture(scope="module")
def linear_then_adaptive():
    return multiverse.simulate(countries=2, cycles=2, stages=3, linear_cycles=1, link_units=16)


def build_plan(data):
    return multiverse.plan({"data": data, "choices": {"irf": ["2pl"]}, "errors": []})


@pytest.mark.parametrize(
    ("setting", "expected"),
    [(None, [False, True]), (True, [True, True]), (False, [False, False]), ([1], [True, False])],
)
def test_adaptive_key_overrides_detection(linear_then_adaptive, setting, expected):
    plan = build_plan(edit_data(linear_then_adaptive, adaptive=setting))
    assert plan.study_design.is_adaptive.tolist() == expected
    assert ("Adaptive tests" in repr(plan)) == any(expected)


def test_unknown_cycle_name_raises_data_error(linear_then_adaptive):
    with pytest.raises(DataError, match="`adaptive` lists '3', which is not a cycle"):
        build_plan(edit_data(linear_then_adaptive, adaptive=[3]))


@pytest.mark.parametrize(
    "settings",
    [
        {"booklet_targeting": 0.9, "country_sd": 1.2},
        {"not_reached": 0.9, "omitted": 0.3},
        {"booklets": 8, "items_per_unit": 1, "students": 40, "schools": 4},
    ],
)
def test_booklet_designs_are_not_detected_as_adaptive(settings):
    for seed in range(3):
        assert not build_plan(
            multiverse.simulate(**settings, seed=seed).data()
        ).study_design.is_adaptive.any()


@pytest.mark.parametrize(
    ("preset", "file_name", "expected"),
    [
        ("pisa2015", "CY6_MS_CMB_STU_COG.sav", None),
        ("pisa2015", "CY07_MSU_STU_COG.sav", True),
        ("piaac", "renamed.csv", True),
        ("timss", "bsaautm8.sav", None),
    ],
)
def test_preset_declares_adaptive_files(linear_then_adaptive, preset, file_name, expected):
    sources = [wrap_dataframe(file_name, linear_then_adaptive.responses)]
    assert apply_preset(CycleSpec(preset=preset), sources, sources).adaptive is expected
    assert apply_preset(CycleSpec(preset=preset, adaptive=False), sources, sources).adaptive is False


def test_preset_declares_adaptive_cycle_names(linear_then_adaptive):
    study = build_plan(linear_then_adaptive.data()).study
    reasons = [
        find_adaptive_reason(CycleSpec(preset="pisa2015"), replace(study.cycles[0], name=year), study.items)
        for year in ("2015", "2018")
    ]
    assert reasons == [None, "declared by the preset"]

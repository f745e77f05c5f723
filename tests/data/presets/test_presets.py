"""Presets applied to files in the official layouts."""

from pathlib import Path

import pandas as pd
import pytest

import multiverse
from multiverse.data.examples import list_example_specs
from multiverse.data.loading import load_study
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED
from multiverse.scaling.catalog import CHOICES
from multiverse.spec.loading import load_spec
from multiverse.spec.requests import EstimationRequest, ScaleRequest
from tests.data import official_files
from tests.data.study_factory import (
    get_item_responses,
    get_load_error,
    has_notice,
    load_responses,
    repeat_values,
)


def test_timss_selects_scaled_items_of_one_domain(tmp_path):
    study = load_responses(
        official_files.write_timss_file(tmp_path / "a.sav"),
        EstimationRequest(),
        preset="timss",
        domain="mathematics",
    )
    assert study.items.names == ("ME72001", "ME72055", "ME72106A", "ME72106B")
    assert study.items.units == ("ME72001", "ME72055", "ME72106", "ME72106")
    assert study.items.options.tolist() == [4, 0, 0, 0]
    assert get_item_responses(study, "ME72001") == repeat_values([0, 1, 0, 0, NOT_REACHED, OMITTED])
    assert get_item_responses(study, "ME72055") == repeat_values([1, 2, 0, NOT_REACHED, OMITTED])
    assert has_notice(study, "parts of derived items: ME72055A, ME72055B.")
    assert has_notice(study, "excluded", "MQ72D02A")
    assert has_notice(study, "indicators", "ME82NUM")
    assert study.cycles[0].replicates.factors.shape == (40, 10)


def test_every_preset_default_can_be_overridden(tmp_path):
    keys = {"weight": None, "replicates": None, "codes": {"not_administered": 9}, "items": {"columns": "SE*"}}
    study = load_responses(
        official_files.write_timss_file(tmp_path / "a.sav"), EstimationRequest(), preset="timss", **keys
    )
    assert (study.cycles[0].weights == 1).all()
    assert study.cycles[0].replicates.method == "schools"
    assert get_item_responses(study, "SE72001") == repeat_values([0, 1, 0, 0, NOT_REACHED, NOT_ADMINISTERED])
    assert "needs a `domain`" in get_load_error(tmp_path / "a.sav", preset="timss")


def test_preset_uses_official_scale_unless_specified(tmp_path):
    data = {
        "preset": "timss",
        "domain": "mathematics",
        "responses": official_files.write_timss_file(tmp_path / "a.sav"),
    }
    official = multiverse.plan({"data": data})
    assert official.study.cycles[0].plausible_values[:2, 0].tolist() == [400, 405]
    assert official.spec.resolved["scale"]["plausible_values"] == "[AB]SMMAT0?"
    assert not official.layout.fixed and has_notice(official.study, "set on 40 alone")
    custom = multiverse.plan({"data": data, "scale": {"mean": 500, "sd": 100}})
    assert custom.study.cycles[0].plausible_values is None and not has_notice(custom.study, "official")
    assert has_notice(
        multiverse.plan({"data": data | {"domain": "science"}}).study, "not on the official scale"
    )


def test_plausible_values_of_another_domain_are_rejected(tmp_path):
    request = EstimationRequest(scale=ScaleRequest(plausible_values="BSMMAT*"))
    message = get_load_error(
        official_files.write_timss_file(tmp_path / "a.sav"), request, preset="timss", domain="science"
    )
    assert "takes those of mathematics" in message


def test_pirls_has_passages_as_units(tmp_path):
    items = load_responses(official_files.write_pirls_file(tmp_path / "a.sav"), preset="pirls").items
    assert (items.names, items.units) == (("R11F01", "R11F06", "RE41H02"), ("R11F", "R11F", "RE41H"))


def test_pisa2015_selects_scored_and_coded_items_of_one_mode(tmp_path):
    cognitive, questionnaire = official_files.write_pisa2022_files(tmp_path)
    keys = {"preset": "pisa2015", "domain": "mathematics"}
    study = load_responses(cognitive, EstimationRequest(), join={"file": questionnaire}, **keys)
    assert study.items.names == ("M033Q01", "MA101Q01", "M155Q02")
    assert get_item_responses(study, "M033Q01") == repeat_values(
        [0, 1, NOT_REACHED, NOT_ADMINISTERED, 0, OMITTED], 30
    )
    assert get_item_responses(study, "M155Q02") == repeat_values([0, 1, NOT_REACHED, OMITTED], 30)
    assert has_notice(study, "ADMINMODE", "10 row(s)")
    assert "Name the student file in `join`" in get_load_error(cognitive, **keys)


def test_preset_rejects_raw_codes_without_labels():
    frame = pd.DataFrame(
        official_files.make_iea_design(40, "BSMMAT01") | {"ME72001": repeat_values([1, 2]), "ME72002": 10}
    )
    assert "no item that it can score" in get_load_error(frame, preset="timss", domain="mathematics")


@pytest.mark.parametrize(
    ("name", "write_files", "item_count"),
    [
        ("pisa2006", official_files.write_pisa2006_files, 2),
        ("pisa2022", official_files.write_pisa2022_files, 3),
    ],
)
def test_bundled_specs_need_only_the_directory(tmp_path, name, write_files, item_count):
    write_files(tmp_path)
    spec = load_spec(list_example_specs()[name], CHOICES)
    cycle = load_study(spec.data.model_copy(update={"folder": str(tmp_path)}), Path(), spec.request).cycles[0]
    assert len(cycle.items) == item_count
    assert cycle.plausible_values.shape[1] == 1
    assert cycle.replicates.method in ("fay", "jk2")


def test_cut_score_needs_the_plausible_values_that_the_preset_implies(tmp_path):
    data = {"preset": "timss", "responses": official_files.write_timss_file(tmp_path / "a.sav")}
    spec = {"statistics": [{"below": 400}]}
    assert multiverse.plan(spec | {"data": data | {"domain": "mathematics"}}).study.plausible_value_pattern
    with pytest.raises(multiverse.DataError, match=r"cut score .* needs the official scale"):
        multiverse.plan(spec | {"data": data | {"domain": "science"}})


def test_scorable_column_with_an_unknown_name_is_listed(tmp_path):
    items = dict.fromkeys(["ME72001", "ME72002", "ME7X", "NATIONAL1"], official_files.IEA_CHOICE_LABELS)
    file = official_files.write_spss_file(
        tmp_path / "a.sav", official_files.make_iea_design(40, "BSMMAT01"), items
    )
    assert has_notice(
        load_responses(file, preset="timss", domain="mathematics"), "named unlike", "ME7X, NATIONAL1"
    )


def test_bundled_specs_read_the_real_files(official):
    for name, directory, item_count in (
        ("icils2013", "icils2013", 55),
        ("timss2023", "timss2023_grade8", 200),
    ):
        spec = load_spec(list_example_specs()[name], CHOICES)
        data = spec.data.model_copy(update={"folder": str(official / directory)})
        cycle = load_study(data, Path(), spec.request).cycles[0]
        assert (len(cycle.items), cycle.plausible_values.shape[1], cycle.replicates.method) == (
            item_count,
            5,
            "jk2",
        )

"""Parsing of YAML files and Python mappings, and the size limits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from multiverse.errors import SpecError
from multiverse.spec.loading import load_spec
from tests.spec.sample_specs import FULL_SPEC, collect_problems
from tests.spec.toy_catalog import TOY_CATALOG, load_toy_spec


def test_scalars_keep_their_source_text(tmp_path):
    spec = load_toy_spec(tmp_path, FULL_SPEC, data_section="")
    assert list(spec.data.cycles) == ["2013", "02023"]
    assert spec.data.cycles["02023"].codes.omitted == ("09", "1.50")
    assert spec.data.country == "NO"
    assert spec.choices["item_set"][1].option.conditions == (("format", ("NO",)), ("unit", ("040", "1.50")))
    assert spec.choices["calibrate_on"][1].option.countries == ("040", "NO")
    assert (spec.title, spec.name, spec.directory, spec.text) == (
        "Zürich [bold]",
        "study",
        tmp_path,
        FULL_SPEC,
    )


def test_unreadable_files_raise_spec_error(tmp_path):
    with pytest.raises(SpecError, match="cannot read"):
        load_spec(tmp_path / "absent.yaml", TOY_CATALOG)
    (tmp_path / "old.yaml").write_bytes(FULL_SPEC.encode("cp1252"))
    with pytest.raises(SpecError, match=r"line 1: .*Save the spec as UTF-8"):
        load_spec(tmp_path / "old.yaml", TOY_CATALOG)
    assert "a spec is a mapping" in collect_problems(tmp_path, "# nothing", data_section="")[0]


def test_byte_order_mark_and_crlf_are_accepted(tmp_path):
    (tmp_path / "windows.yaml").write_bytes(FULL_SPEC.replace("\n", "\r\n").encode("utf-8-sig"))
    assert (
        load_spec(tmp_path / "windows.yaml", TOY_CATALOG).resolved
        == load_toy_spec(tmp_path, FULL_SPEC, "").resolved
    )


def test_aliases_and_merge_keys(tmp_path):
    text = "data:\n  cycles:\n    1: &a {responses: a, items: i, country: c}\n    2: {<<: *a, responses: b}\n"
    second_cycle = load_toy_spec(tmp_path, text, data_section="").data.cycles["2"]
    assert (second_cycle.responses, second_cycle.country) == (("b",), "c")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#" * 300_000, "at most 250,000 bytes"),
        ("title: " + "[" * 200, "nested more than"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(30)), "nested more than"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "50,000 values",
        ),
        ("title: &a [*a]", "undefined anchor"),
        (f"choices: {{linking: [haebara: {{power: [{'1, ' * 2001}]}}]}}", "at most 2,000 options"),
    ],
    ids=["size", "depth", "alias depth", "aliases", "recursion", "options"],
)
def test_size_limits_are_enforced(tmp_path, text, expected):
    assert expected in collect_problems(tmp_path, text)[0]


def test_mapping_accepts_dataframes_paths_and_numbers():
    frame = pd.DataFrame({"a": [1, 2]})
    spec = load_spec(
        {
            "data": {"cycles": {2013: {"responses": frame}}, "items": Path("i.csv"), "country": "c"},
            "choices": {"dif": ({"partial": {"cutoff": np.array([0.1, 0.2])}},)},
            "refit": True,
        },
        TOY_CATALOG,
    )
    assert spec.data.cycles["2013"].responses[0] is frame
    assert [entry.label for entry in spec.choices["dif"]] == ["partial(cutoff=0.1)", "partial(cutoff=0.2)"]
    assert spec.name == "multiverse"
    assert spec.request.errors.refit
    assert "<DataFrame of 2 rows>" in spec.text
    assert "<DataFrame of 2 rows>" in json.dumps(spec.resolved)


def test_recursive_mapping_is_rejected():
    spec = {}
    spec["data"] = spec
    with pytest.raises(SpecError, match="nested more than"):
        load_spec(spec, TOY_CATALOG)

"""The keys of manifest.json are part of the stored format."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import multiverse
from multiverse.results.manifest import (
    build_run_entries,
    read_grid_options,
    read_layout,
    read_manifest,
    read_untested_options,
    write_manifest,
)
from multiverse.spec.grid.universes import Incompatibility, UntestedOption

FORMAT_1_DIRECTORY = Path(__file__).parent / "fixtures" / "format_1"


@pytest.fixture(scope="module")
def grid():
    data = {"simulate": {"countries": 2, "cycles": 1, "students": 100}}
    plan = multiverse.plan({"data": data, "choices": {"irf": ["2pl", "1pl"]}})
    return replace(
        plan.grid,
        incompatibilities=(Incompatibility("incompatible", 3),),
        untested=(UntestedOption("irf", "3pl", "no effect"),),
    )


@pytest.fixture
def manifest(grid, tmp_path):
    write_manifest(tmp_path, build_run_entries(grid, read_layout(read_manifest(FORMAT_1_DIRECTORY))))
    return json.loads((tmp_path / "manifest.json").read_text(encoding="utf-8"))


def test_layout_of_format_1_round_trips(manifest):
    assert [entry.pop("arguments") for entry in manifest["layout"]["statistics"]] == [[], []]
    added_keys = {"suppressed_subgroups": [], "link_units": [], "undefined_statistics": []}
    assert manifest["layout"] == read_manifest(FORMAT_1_DIRECTORY)["layout"] | added_keys


def test_grid_entries_have_the_keys_of_format_1(manifest):
    # "defaults" is optional for a reader.
    assert manifest.keys() - read_manifest(FORMAT_1_DIRECTORY).keys() == {"defaults"}
    assert manifest["levels"] == {"irf": [{"label": "2pl", "name": "2pl"}, {"label": "1pl", "name": "1pl"}]}
    assert manifest["objections"] == [{"reason": "incompatible", "cells": 3, "estimated": False}]
    assert manifest["untested"] == [{"choice": "irf", "option": "3pl", "reason": "no effect"}]


def test_grid_entries_round_trip(grid, manifest):
    assert read_grid_options(manifest) == grid.cells.grid_options
    assert read_untested_options(manifest) == grid.untested

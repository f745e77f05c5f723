"""Users' statistics: in runs, in the cache, on workers and through entry points."""

import json
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import multiverse
from multiverse.cli import app
from multiverse.statistics.catalog import STATISTICS
from multiverse.statistics.weighted_values import WeightedValues

SPEC = {"data": {"simulate": {"countries": 2, "students": 300}}, "errors": ["sampling"]}
EXTENSION_SOURCE = """
import multiverse

class Twice(multiverse.Statistic):
    name = "twice"

    def compute_value(self, distribution):
        return 2 * distribution.compute_mean()
"""


@pytest.fixture(autouse=True)
def restore_catalog():
    original = dict(STATISTICS)
    yield
    STATISTICS.clear()
    STATISTICS.update(original)


def register_root_mean_square(multiplier=1):
    @multiverse.register
    class RootMeanSquare(multiverse.Statistic):
        name = "rms"
        unit = "rms points"
        center: float = 0.0

        def compute_value(self, distribution):
            return multiplier * np.sqrt(distribution.compute_expectation(lambda x: (x - self.center) ** 2))

    return RootMeanSquare


def run_estimates(directory, **arguments):
    results = multiverse.run(SPEC | {"statistics": ["mean", "sd", {"rms": 400}]}, out=directory, **arguments)
    return results.estimates.pivot(index="country", columns="statistic", values=["estimate", "se"])


def test_statistic_runs_on_workers_and_opens_without_its_class(tmp_path):
    register_root_mean_square()
    table = run_estimates(tmp_path, workers=1, processes=True, cache=False)
    estimates = table["estimate"]
    np.testing.assert_allclose(estimates["rms_400"], np.hypot(estimates["mean"] - 400, estimates["sd"]))
    assert (table["se", "rms_400"] > 0).all()
    del STATISTICS["rms"]
    definition = multiverse.load(tmp_path).layout.statistics[2].definition
    assert (definition.label, definition.unit_label) == ("rms 400", "rms points")


def test_statistic_without_version_is_not_cached(tmp_path):
    estimates = []
    for multiplier in (1, 2):
        register_root_mean_square(multiplier)
        estimates.append(
            run_estimates(tmp_path / str(multiplier), workers=1, report=False)["estimate", "rms_400"]
        )
    np.testing.assert_allclose(estimates[1], 2 * estimates[0])


def test_statistic_applies_to_plausible_values():
    distribution = WeightedValues(np.array([[1.0], [7.0]]), np.ones((2, 1)))
    assert register_root_mean_square()().compute_value(distribution) == 5


def test_result_of_wrong_shape_fails_the_universe(tmp_path):
    register_root_mean_square().compute_value = lambda self, distribution: distribution.compute_mean().max()
    results = multiverse.run(SPEC | {"statistics": ["rms"]}, out=tmp_path, workers=1, report=False)
    assert "'rms' returned the shape ()" in results.universes["message"].item()


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"name": "p10"}, "built-in statistic"),
        ({"name": "Bad name"}, "needs a name"),
        ({"name": "x", "equivariance": "linear"}, "must be one of"),
        ({"name": "x", "__annotations__": {"a": float, "b": float}}, "at most one"),
        ({"name": "x", "__annotations__": {"unit": str}}, "makes unit a parameter"),
        ({"name": "x"}, "lacks the method compute_value"),
    ],
)
def test_invalid_class_is_rejected(attributes, message):
    with pytest.raises(multiverse.SpecError, match=message):
        multiverse.register(type("Invalid", (multiverse.Statistic,), attributes))


@pytest.mark.parametrize("target", ["Twice", "Absent"])
def test_command_loads_entry_points(tmp_path, monkeypatch, target):
    (tmp_path / "ministry_extensions.py").write_text(EXTENSION_SOURCE)
    metadata_directory = tmp_path / "ministry-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: ministry\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        f"[multiverse_extensions]\nministry = ministry_extensions:{target}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "ministry_extensions", raising=False)
    result = CliRunner().invoke(app, ["choices", "--json-schema"])
    if target == "Absent":
        assert result.exit_code == 2
        assert "The extension 'ministry' (ministry_extensions:Absent) cannot be loaded" in result.output
    else:
        forms = json.loads(result.stdout)["properties"]["statistics"]["anyOf"][0]["anyOf"]
        assert "twice" in [form.get("const") for form in forms]

"""User-defined item response functions and linking functions."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr

import multiverse
from multiverse.scaling.catalog import CHOICES
from tests.irt.formulas import simulate_irf_study
from tests.scaling.studies import index_results, run_allowing_failures, run_spec, to_reporting_scale

ROOT = Path(__file__).parents[2]
MEANS, SDS = [-0.5, 0.0, 0.5], [0.8, 1.1, 0.9]


@pytest.fixture(autouse=True)
def restore_catalog(monkeypatch):
    for choice in ("irf", "linking"):
        monkeypatch.setitem(CHOICES, choice, CHOICES[choice])


@pytest.fixture(scope="module")
def data():
    return simulate_irf_study("probit", MEANS, SDS, 600, cycles=2)


def register_item_function(name, curve, **attributes):
    members = {"name": name, "probability": lambda self, *arguments: curve(*arguments)}
    return multiverse.register(type("Custom", (multiverse.ItemFunction,), members | attributes))


def register_linking_function(name, **members):
    return multiverse.register(type("Custom", (multiverse.LinkingFunction,), {"name": name} | members))


def compute_estimates_and_errors(data, choices):
    results = run_spec(data, choices, errors=["sampling", "linking"])
    return index_results(results, columns=["estimate", "se", "le"]).to_numpy()


def test_probabilities_alone_reproduce_a_built_in_function_with_its_errors(data):
    def compute_skewed_probability(z, delta):
        return expit(z * np.sqrt((1 + np.exp(-delta * z)) / 2))

    register_item_function("custom", compute_skewed_probability, shapes=(multiverse.Shape("delta"),))
    register_item_function("rasch", expit, equal_slopes=True)
    for custom_name, builtin_name in (("custom", "heteroscedastic"), ("rasch", "1pl")):
        actual, expected = (
            compute_estimates_and_errors(data, {"irf": irf, "linking": "haebara"})
            for irf in (custom_name, builtin_name)
        )
        assert_allclose(actual, expected, atol=0.02)  # points; the jackknife stops at a relative tolerance


def test_a_custom_item_function_recovers_the_true_moments():
    register_item_function("probit", ndtr)
    results = run_spec(simulate_irf_study("probit", MEANS, SDS, 10_000), {"irf": "probit"})
    assert_allclose(
        index_results(results).unstack().T, to_reporting_scale(MEANS, SDS), atol=3
    )  # 3 standard errors


@pytest.mark.parametrize("irf", ["2pl", "1pl"])
def test_a_custom_linking_function_reproduces_mean_sigma_with_its_errors(data, irf):
    register_linking_function(
        "custom", scale=lambda self, own, common: common.difficulties.std() / own.difficulties.std()
    )
    actual, expected = (
        compute_estimates_and_errors(data, {"irf": irf, "dif": "separate", "linking": name})
        for name in ("custom", "mean-sigma")
    )
    assert_allclose(actual, expected, atol=1e-3)


def test_classes_with_one_name_do_not_share_a_calibration(data):
    register_item_function("probit", ndtr)
    register_item_function("logit", expit)
    actual = index_results(run_spec(data, {"irf": ["2pl", "logit", "probit"]}))
    assert_allclose(actual["logit"], actual["2pl"], atol=1e-3)
    assert np.abs(actual["probit"] - actual["2pl"]).max() > 0.05


def test_only_a_function_with_a_version_is_cached(data, tmp_path, monkeypatch):
    monkeypatch.setenv("MULTIVERSE_CACHE", str(tmp_path))

    def count_fits():
        results = multiverse.run({"data": data, "choices": {"irf": ["custom"]}, "errors": []}, workers=1)
        return results.manifest["timings"]["calibrations_fitted"]

    register_item_function("custom", ndtr)
    assert (count_fits(), count_fits(), list(tmp_path.iterdir())) == (2, 2, [])
    parent = register_item_function("custom", ndtr, version="1")
    assert (count_fits(), count_fits()) == (2, 0)
    register_item_function("custom", expit, version="2")
    assert count_fits() == 2
    multiverse.register(type("Child", (parent,), {"name": "custom"}))
    assert (count_fits(), count_fits()) == (2, 2)


def test_an_edited_linking_function_takes_effect_and_reuses_the_fits(data, tmp_path, monkeypatch):
    monkeypatch.setenv("MULTIVERSE_CACHE", str(tmp_path))
    runs = []
    for center_function in (np.mean, np.median):
        register_linking_function(
            "custom",
            shift=lambda self, own, common, average=center_function: average(
                common.difficulties - own.difficulties
            ),
        )
        runs.append(
            multiverse.run({"data": data, "choices": {"linking": ["custom"]}, "errors": []}, workers=1)
        )
    assert not np.allclose(*map(index_results, runs), atol=0.01, rtol=0)
    assert runs[1].manifest["timings"]["calibrations_fitted"] == 0


def test_a_faulty_function_fails_only_the_universes_that_use_it(data):
    register_linking_function("negative", scale=lambda *_: -1)
    register_linking_function("raises", shift=lambda *_: 1 / 0)
    results = run_allowing_failures(data, {"linking": ["mean-mean", "negative", "raises"]})
    messages = results.failed.set_index("linking")["message"]
    assert len(messages) == 2
    assert "must be positive" in messages["negative"] and "ZeroDivisionError" in messages["raises"]


@pytest.mark.parametrize(
    ("register_class", "message"),
    [
        (lambda: multiverse.register(np.mean), "not a subclass"),
        (lambda: register_item_function("2pl", ndtr), "built-in"),
        (lambda: register_item_function("My Own", ndtr), "needs a name"),
        (lambda: register_item_function("falls", lambda z: ndtr(-z)), "rise with z"),
        (lambda: register_item_function("logit", lambda z: z), "from 0 to 1"),
        (lambda: register_item_function("custom", ndtr, shapes=("skew",)), "shapes must be"),
        (
            lambda: register_item_function("custom", ndtr, shapes=(multiverse.Shape("slope"),)),
            "Rename the shape",
        ),
        (
            lambda: multiverse.register(type("Custom", (multiverse.ItemFunction,), {"name": "custom"})),
            "probability",
        ),
        (lambda: register_linking_function("custom"), "scale, or shift"),
    ],
)
def test_an_invalid_class_is_rejected_at_registration(register_class, message):
    with pytest.raises(multiverse.SpecError, match=message):
        register_class()


_SCRIPT = """
import importlib.util, sys
import pandas as pd

if __name__ == "__main__":
    # Loaded by its path, so that no worker can import it.
    module_spec = importlib.util.spec_from_file_location("hidden", sys.argv[1])
    sys.modules["hidden"] = hidden = importlib.util.module_from_spec(module_spec)
    module_spec.loader.exec_module(hidden)
    exec(open(sys.argv[2]).read())
    spec = {
        "data": {"simulate": {"countries": 2, "cycles": 2, "students": 300}},
        "choices": {"irf": ["2pl", "probit", "skewed"], "linking": ["mean-mean", "trimmed"]},
        "errors": ["linking"],
    }
    runs = [hidden.multiverse.run(spec, workers=1, processes=flag, cache=False) for flag in (True, False)]
    pd.testing.assert_frame_equal(*(results.estimates for results in runs))
    print(runs[0].universes["status"].eq("ok").sum())
"""


def test_the_manuals_examples_run_on_worker_processes_that_lack_them(tmp_path):
    """The item functions are defined in a module, and the linking function in `__main__`."""
    examples = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/how-to/extending.md").read_text("utf-8"), re.DOTALL
    )
    (tmp_path / "modules").mkdir()
    files = {
        "script.py": _SCRIPT,
        "modules/items.py": examples[0] + examples[1],
        "modules/linking.py": examples[2],
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    process = subprocess.run(
        [sys.executable, *files], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert process.stdout.strip() == "6", process.stderr

"""The null multiverse's own parts: its list of options, its exact data, and its verdicts."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.data.cli_runner import run_command
from tests.null_multiverse.criteria import subtract_control_errors, summarize_bias, summarize_coverage
from tests.null_multiverse.designs import simulate_design
from tests.null_multiverse.grid import OPTIONS, get_option_name
from tests.null_multiverse.population import replace_sample_by_population
from tests.null_multiverse.replications import UNIVERSE_COLUMNS


def test_every_option_of_the_catalog_is_crossed():
    definitions = json.loads(run_command("choices", "--json-schema"))["$defs"]
    for choice, options in OPTIONS.items():
        expected = {entry.get("const") or entry["required"][0] for entry in definitions[choice]["anyOf"]}
        assert set(map(get_option_name, options)) == expected, f"update OPTIONS['{choice}'] in grid.py"


@pytest.mark.parametrize("design", ["targeted", "design-change"])
def test_exact_pattern_probabilities_match_the_simulator(design):
    simulated = simulate_design(
        design, 0, countries=2, students=40_000, intraclass_correlation=0, weight_sd=0
    )
    keys = ["cycle", "country", "booklet", *simulated.items["item"]]
    weight_sums = pd.concat(
        study.responses[[*keys, "weight"]].fillna(-1).assign(source=source)
        for source, study in {
            "sample": simulated,
            "population": replace_sample_by_population(simulated),
        }.items()
    ).pivot_table("weight", keys, "source", aggfunc="sum", fill_value=0)
    counts = weight_sums / simulated.responses["weight"][0]
    is_frequent = counts["population"] >= 5
    pooled_counts = pd.concat([counts[is_frequent], counts[~is_frequent].sum().to_frame().T])
    assert (counts["population"] > 0).all()
    assert stats.chisquare(pooled_counts["sample"], pooled_counts["population"]).pvalue > 0.001


def build_errors(*, bias=0, se=1, replication_count=400):
    """Return one universe's errors from N(`bias`, 1) for 10 countries, reported with `se`."""
    index = pd.MultiIndex.from_product(
        [range(replication_count), range(10)], names=["replication", "country"]
    )
    labels = dict.fromkeys([*UNIVERSE_COLUMNS, "period", "statistic", "message"], "")
    error = np.random.default_rng(1).normal(bias, 1, len(index))
    return index.to_frame(index=False).assign(**labels, error=error, se=se, half_width=1.96 * se)


@pytest.mark.parametrize(
    ("bias", "replication_count", "expected"), [(1, 400, "pass"), (-2, 400, "fail"), (2, 1, "inconclusive")]
)
def test_bias_verdict_depends_on_monte_carlo_error(bias, replication_count, expected):
    (row,) = summarize_bias(build_errors(bias=bias, replication_count=replication_count)).itertuples()
    assert row.verdict == expected
    assert row.monte_carlo_error == pytest.approx(replication_count**-0.5)


@pytest.mark.parametrize(("se", "expected"), [(1, "pass"), (0.8, "fail"), (1.5, "fail")])
def test_coverage_verdict_rejects_narrow_and_wide_intervals(se, expected):
    (row,) = summarize_coverage(build_errors(se=se)).itertuples()
    assert row.verdict == expected
    assert row.se_ratio == pytest.approx(se, rel=0.04)
    assert row.coverage == pytest.approx(200 * stats.norm.cdf(1.96 * se) - 100, abs=3 * row.monte_carlo_error)


def test_missing_standard_errors_prevent_a_pass():
    errors = build_errors().astype({"se": float})
    errors.loc[errors["replication"] == 3, ["se", "half_width"]] = np.nan
    assert summarize_coverage(errors)["verdict"].tolist() == ["inconclusive"]


def test_control_variate_resolves_a_bias_that_sampling_error_hides():
    control = build_errors(se=10, replication_count=10).assign(universe="a", dif="fixed", item_set="all")
    control["error"] *= 10
    noise = np.random.default_rng(2).normal(0, 0.5, len(control))
    biased = control.assign(universe="b", dif="ignore", error=control["error"] + 2 + noise)
    errors = pd.concat([control, biased], ignore_index=True)
    assert "fail" not in set(summarize_bias(errors)["verdict"])
    summary = summarize_bias(subtract_control_errors(errors)).set_index("universe")
    assert summary["verdict"].to_dict() == {"a": "pass", "b": "fail"}
    assert summary.loc["b", "monte_carlo_error"] == pytest.approx(0.5 / 10**0.5, rel=0.2)


@pytest.mark.parametrize("summarize", [summarize_bias, summarize_coverage])
def test_universe_that_fails_once_has_the_verdict_fail(summarize):
    errors = build_errors().astype({"se": float})
    errors.loc[errors["replication"] == 3, ["error", "se", "half_width"]] = np.nan
    assert summarize(errors)["verdict"].tolist() == ["fail"]

"""AIC and BIC under unequal weights and clustering, in studies whose true model is known."""

import numpy as np
import pytest

import multiverse
from multiverse.inference.ensemble.weights import build_fit_table
from multiverse.inference.universe_result import UniverseLikelihood

NO_DIF = {"countries": 4, "dif_sd": 0, "omitted": 0, "not_reached": 0, "booklets": 1, "unique_units": 0}


def run_study(errors, **settings):
    spec = {"data": {"simulate": NO_DIF | settings}, "choices": {"dif": ["ignore", "separate"]}}
    results = multiverse.run(spec | {"errors": errors}, workers=1)
    return results.universes.merge(results.weights, on="universe", suffixes=("", "_weight")).set_index("dif")


@pytest.mark.parametrize("errors", [[], ["sampling"]])
def test_unequal_weights_do_not_favor_separate_calibration(errors):
    universes = run_study(errors, weight_sd=1.1)
    ignore, separate = universes.loc["ignore"], universes.loc["separate"]
    # Under the true model, the expected gain in deviance is the gain in effective parameters.
    deviance_gain = 2 * (separate["log_likelihood"] - ignore["log_likelihood"])
    assert deviance_gain > 2 * (separate["parameters"] - ignore["parameters"])
    assert separate["effective_parameters"] - ignore["effective_parameters"] == pytest.approx(
        deviance_gain, rel=0.3
    )
    assert separate[["aic_weight", "bic_weight"]].max() < 0.01


def test_real_dif_is_still_detected():
    assert run_study(["sampling"], weight_sd=1.1, dif_sd=0.4).loc["separate", "aic_weight"] > 0.99


def test_equal_weights_of_independent_students_give_the_parameter_count():
    universes = run_study([], weight_sd=0, students=300)
    np.testing.assert_allclose(universes["effective_parameters"], universes["parameters"].astype(float))


def test_replicates_reflect_clustering_that_the_weights_do_not():
    """Every student appears three times in one school, which triples each design effect."""
    simulated = multiverse.simulate(**NO_DIF, students=400, weight_sd=0, intraclass_correlation=0)
    data = simulated.data() | {"responses": simulated.responses.loc[simulated.responses.index.repeat(3)]}
    data.pop("student", None)
    universe = multiverse.run({"data": data, "errors": ["sampling"]}, workers=1).universes.iloc[0]
    assert universe["effective_parameters"] == pytest.approx(3 * universe["parameters"], rel=0.2)


def test_a_comparable_set_uses_replicate_traces_only_if_all_its_models_have_one():
    table = build_fit_table(
        [
            UniverseLikelihood(observations, "model", -100.0, 5, 60, 400.0, 10.0, replicate_trace)
            for observations, replicate_trace in (("a", 15.0), ("b", 15.0), ("b", None))
        ]
    )
    assert table["effective_parameters"].tolist() == [15, 10, 10]
    assert table.loc[0, ["aic", "bic"]].tolist() == pytest.approx([230, 200 + 15 * np.log(60 / 3)])

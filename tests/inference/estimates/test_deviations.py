"""Sampling and linking errors end to end, against refits, independent runs and textbook formulas."""

from itertools import product

import numpy as np
import pytest

import multiverse
from multiverse.data.simulation import simulate

SMALL_STUDY = {
    "countries": 3,
    "students": 900,
    "schools": 16,
    "link_units": 4,
    "unique_units": 1,
    "booklets": 1,
}
SMALL_STUDY |= {"items_per_unit": 3, "dif_sd": 0.3}
JK2 = {"method": "jk2", "zone": "zone", "indicator": "half"}
DIF = ["ignore", "anchored", {"partial": {"cutoff": 0.05}}, {"purify": {"cutoff": 0.04}}, "separate"]
TRENDS = ["original", "marginal", "national", "concurrent"]


def run_spec(data, **spec):
    results = multiverse.run({"data": data, **spec}, workers=1)
    assert results.failed.empty, results.failed["message"].tolist()
    return results


def get_column(results, name):
    return np.r_[results.estimates[name], results.trends[name]]


def omit_keys(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}


def assert_errors_match_refits(data, error, tolerance, **spec):
    kinds = ["sampling" if error == "se" else "linking"]
    default, refitted = (
        get_column(run_spec(data, errors=kinds, refit=refit, **spec), error) for refit in (False, True)
    )
    assert (refitted > 0).all()
    assert not np.array_equal(default, refitted)
    np.testing.assert_allclose(default, refitted, rtol=tolerance)


@pytest.fixture(scope="module")
def one_cycle():
    return simulate(**SMALL_STUDY, replicates="fay").data()


@pytest.fixture(scope="module")
def two_cycles():
    return simulate(**SMALL_STUDY, cycles=2).data()


@pytest.mark.parametrize("design", ["fay", "jk2", "jk2-full", "schools", "students"])
def test_one_step_matches_refits_under_each_design(design, one_cycle):
    data = {
        "fay": one_cycle,
        "jk2": simulate(**SMALL_STUDY).data(),
        "jk2-full": simulate(**SMALL_STUDY).data() | {"replicates": JK2 | {"full": True}},
        "schools": omit_keys(one_cycle, "replicates"),
        "students": omit_keys(one_cycle, "replicates", "school"),
    }[design]
    assert_errors_match_refits(data, "se", 0.05, statistics=["mean", "sd", "p10"])


def test_each_cycle_may_have_its_own_design(two_cycles):
    first, second = (table.drop(columns="cycle") for _, table in two_cycles["responses"].groupby("cycle"))
    cycles = {"1": {"responses": first, "replicates": JK2}, "2": {"responses": second}}
    data = omit_keys(two_cycles, "responses", "cycle", "replicates") | {"cycles": cycles}
    assert_errors_match_refits(data, "se", 0.05)

    mixed, jackknifed = (run_spec(source, errors=["sampling"]) for source in (data, two_cycles))
    assert mixed.layout.replicate_cycles == ("1",) * 8 + ("2",) * 80
    np.testing.assert_allclose(
        *(results.estimates.query("cycle == '1'")["se"] for results in (mixed, jackknifed))
    )


@pytest.mark.parametrize(("error", "tolerance"), [("se", 0.05), ("le", 0.1)])
def test_every_dif_treatment_and_trend_matches_refits(two_cycles, error, tolerance):
    assert_errors_match_refits(two_cycles, error, tolerance, choices={"dif": DIF, "trend": TRENDS})


def test_the_cutoffs_of_these_tests_do_free_and_drop_items(two_cycles):
    assert {"freed", "dropped"} <= set(run_spec(two_cycles, errors=[], choices={"dif": DIF}).items["status"])


def test_two_step_scoring_matches_refits():
    data = simulate(**SMALL_STUDY | {"not_reached": 0.4}).data()
    choices = {"not_reached": ["two-step"], "dif": DIF}
    assert_errors_match_refits(data, "se", 0.05, choices=choices)
    assert_errors_match_refits(data, "le", 0.1, choices=choices)


def test_se_is_that_of_independent_runs_on_the_replicate_weights():
    """Such runs share none of the code for resamples. Small changes of weight make one step nearly exact."""
    simulated = simulate(**SMALL_STUDY | {"cycles": 2, "not_reached": 0.4})
    students = simulated.responses.assign(pv1=500 + 90 * simulated.responses["ability"])
    factors = np.random.default_rng(1).choice([0.98, 1.02], (3, 17))[:, students["school"]]
    replicates = {f"replicate_{index}": students["weight"] * row for index, row in enumerate(factors)}
    data = omit_keys(simulated.data(), "replicates")
    spec = {
        "choices": {"not_reached": ["two-step"], "dif": ["anchored", "separate"], "trend": TRENDS},
        "scale": {"plausible_values": "pv*"},
    }
    design = {"method": "fay", "columns": "replicate_*", "factor": 0.9}
    default = run_spec(
        data | {"responses": students.assign(**replicates), "replicates": design}, errors=["sampling"], **spec
    )
    squared_deviations = 0
    for cycle, weights in product(["1", "2"], replicates.values()):
        reweighted = students.assign(weight=weights.where(students["cycle"] == cycle, students["weight"]))
        replicate = run_spec(data | {"responses": reweighted}, errors=[], **spec)
        squared_deviations += (get_column(replicate, "estimate") - get_column(default, "estimate")) ** 2
    np.testing.assert_allclose(
        get_column(default, "se"), np.sqrt(squared_deviations / (3 * 0.1**2)), rtol=0.02
    )


def test_le_is_the_jackknife_of_independent_runs_without_each_unit(one_cycle):
    choices = {"dif": ["ignore", "anchored", "separate"]}
    default = run_spec(one_cycle, errors=["linking"], choices=choices).estimates
    leave_one_out = run_spec(
        one_cycle, errors=[], choices=choices | {"item_set": [{"each_without": "unit"}]}
    ).estimates
    keys = ["dif", "country", "statistic"]
    variances = (
        leave_one_out.merge(default, on=keys).eval("square = (estimate_x - estimate_y) ** 2").groupby(keys)
    )
    jackknife = np.sqrt(4 / 5 * variances["square"].sum())
    np.testing.assert_allclose(default.set_index(keys)["le"][jackknife.index], jackknife, rtol=0.02)


def test_se_of_a_mean_is_the_textbook_one_in_a_simple_random_sample():
    """A mean has variance sd^2 / (n * reliability), and here the scale is centred on two of them."""
    disabled_settings = [
        "country_sd",
        "intraclass_correlation",
        "weight_sd",
        "dif_sd",
        "omitted",
        "not_reached",
    ]
    simulated = simulate(
        countries=2,
        students=1000,
        link_units=10,
        booklets=1,
        irf="1pl",
        **dict.fromkeys(disabled_settings, 0),
    )
    scores = simulated.responses[simulated.items["item"]].astype(float)
    reliability = scores.sum(axis=1).corr(simulated.responses["ability"]) ** 2
    data = omit_keys(simulated.data(), "replicates", "school")
    errors = [
        run_spec(
            data, errors=["sampling"], choices={"irf": ["1pl"]}, statistics=["mean"], seed=seed
        ).estimates["se"]
        for seed in range(6)
    ]
    # Six draws of 80 half-samples estimate an error to about 3%.
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(
        100 / np.sqrt(2 * 1000 * reliability), rel=0.1
    )


def test_a_scale_from_plausible_values_carries_their_sampling_error():
    simulated = simulate(**SMALL_STUDY | {"countries": 1}, replicates="fay")
    students = simulated.responses.assign(pv1=500 + 90 * simulated.responses["ability"])
    results = run_spec(
        simulated.data() | {"responses": students}, scale={"plausible_values": "pv*"}, statistics=["mean"]
    )
    mean = np.average(students["pv1"], weights=students["weight"])
    means = [
        np.average(students["pv1"], weights=weights)
        for _, weights in students.filter(like="replicate_").items()
    ]
    expected = [mean, np.sqrt(np.sum((means - mean) ** 2) / 20), 0]
    np.testing.assert_allclose(results.estimates[["estimate", "se", "le"]].iloc[0], expected, atol=1e-3)


@pytest.mark.parametrize(("dif_sd", "low", "high"), [(0, 0, 0.3), (0.5, 0.85, 1)])
def test_the_correction_leaves_only_the_linking_variance_that_dif_causes(dif_sd, low, high):
    simulated = simulate(
        **SMALL_STUDY | {"countries": 8, "link_units": 9, "schools": 40, "dif_sd": dif_sd, "irf": "1pl"}
    )
    results = run_spec(
        simulated.data(), errors=["corrected-linking"], choices={"irf": ["1pl"]}, statistics=["mean"]
    )
    estimates = results.estimates
    assert low <= (estimates["le"] ** 2).sum() / (estimates["le_uncorrected"] ** 2).sum() < high


def test_le_is_unknown_where_a_link_has_one_unit():
    data = simulate(**SMALL_STUDY | {"cycles": 2, "link_units": 1, "unique_units": 3}).data()
    results = run_spec(data, choices={"trend": TRENDS})
    assert results.trends["le"].isna().all()
    assert results.trends["se"].gt(0).all()
    assert results.estimates.query("cycle == '2'")["le"].isna().all()
    assert results.estimates.query("cycle == '1' and trend != 'concurrent'")["le"].gt(0).all()
    assert results.notices["notice"].str.contains("linking errors are unknown").any()


@pytest.mark.parametrize("irf", ["1pl", "2pl"])
def test_stacking_prefers_the_generating_model(irf):
    simulated = simulate(**SMALL_STUDY | {"irf": irf, "dif_sd": 0, "omitted": 0, "link_units": 6})
    results = run_spec(simulated.data(), errors=[], choices={"irf": ["1pl", "2pl"]}, weighting="stacking")
    assert results.universes.set_index("irf")["weight"][irf] > 0.7

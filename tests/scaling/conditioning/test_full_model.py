"""Default plausible values: conditioned on the school and on all known background variables."""

import numpy as np
import pandas as pd
import pytest

import multiverse
from tests.scaling.conditioning.school_study import compare_with_truth, compute_statistics, simulate_schools

COUNTRIES = tuple("ABCDEF")


def compute_scores(data, spec_keys=(), **arguments):
    return multiverse.scores({"data": data, "errors": [], **dict(spec_keys)}, replicates=False, **arguments)


@pytest.mark.parametrize(
    ("settings", "population"),
    [
        ({"school_sizes": [25] * 80, "school_sd": 0.5}, "normal"),
        ({"school_sizes": [3] * 700, "school_sd": 0.0, "context": 0.0}, "normal"),
        ({"school_sizes": [1, 2, 5, 12, 40] * 35, "school_sd": 0.6, "skew": 0.15}, "skewed"),
    ],
)
def test_slope_gap_and_between_school_share_recover_the_truth(settings, population):
    data = simulate_schools(**settings, seed=1, countries=COUNTRIES)
    true, estimated = compare_with_truth(data, {"choices": {"population": [population]}}).mean(axis=1)
    # The standard errors of the three differences are about 0.6, 1.1 and 0.7.
    assert (np.abs(estimated - true) < [1.8, 3.3, 2.1]).all(), (true, estimated)


def test_universe_conditioning_attenuates_effects_and_has_the_same_moments():
    data = simulate_schools([20] * 60, 0.5, seed=2, countries=COUNTRIES[:2])
    true, estimated = compare_with_truth(data, conditioning="universe").mean(axis=1)
    assert (estimated < 0.85 * true).all()
    full, universe = (compute_scores(data, conditioning=scope) for scope in ("full", "universe"))
    assert full.attrs["conditioning"] == {"all": ["school", "ses", "sex"]}
    assert universe.attrs["conditioning"] == {"all": []}
    for compute_moment in (
        lambda table: table["eap"],
        lambda table: table["eap"] ** 2 + table["eap_sd"] ** 2,
    ):
        first, second = (
            (compute_moment(table) * table["weight"]).groupby(table["country"]).sum()
            for table in (full, universe)
        )
        np.testing.assert_allclose(first, second, rtol=1e-9)
    with pytest.raises(multiverse.SpecError, match="`conditioning` must be"):
        compute_scores(data, conditioning="school")


def test_posterior_sds_are_calibrated_and_draws_share_the_uncertainty_of_a_school():
    data = simulate_schools([8] * 300, 0.7, seed=3, countries=COUNTRIES)
    students, scores = data["responses"], compute_scores(data, plausible_values=20)
    ability = students["ability"] - np.average(students["ability"], weights=students["weight"])
    ability = 500 + 100 * ability / np.sqrt(np.average(ability**2, weights=students["weight"]))
    assert ((scores["eap"] - ability) / scores["eap_sd"]).std() == pytest.approx(1, abs=0.05)
    schools = [students["country"], students["school"]]
    mean_draws = scores.filter(regex=r"^pv\d").groupby(schools).mean()
    errors = (scores["eap"] - ability).groupby(schools).mean()
    # With 1,800 schools, the relative standard error is about 0.04.
    assert (errors**2).mean() == pytest.approx(mean_draws.var(axis=1).mean(), rel=0.12)


def test_columns_of_other_universes_are_conditioned_on_however_many_they_are():
    data = simulate_schools([20] * 75, 0.5, seed=4)
    students = data["responses"]
    noise = pd.DataFrame(np.random.default_rng(0).standard_normal((len(students), 320))).add_prefix("q")
    data |= {
        "responses": students.join(noise).assign(name=students.index.map("n{}".format)),
        "background": {},
    }
    choices = {"population": ["normal", {"regression": {"covariates": ["ses", "sex", "name", "q*"]}}]}
    true, estimated = compare_with_truth(data, {"choices": choices})[:, 0]
    assert (np.abs(estimated - true) < [5, 8, 5]).all(), (true, estimated)


@pytest.mark.parametrize("school_sizes", [[60], [1] * 60, [1, 59], [2] * 15])
def test_degenerate_schools_and_variables_give_finite_scores(school_sizes):
    data = simulate_schools(school_sizes, 0.5, seed=5, countries=COUNTRIES[:3])
    students = data["responses"]
    students.loc[students["country"] == "A", ["ses", "sex"]] = [np.nan, 1]
    students.loc[(students["country"] == "B") & (students["sex"] == 1), students.columns.str.match("I")] = 0
    scores = compute_scores(data, {"choices": {"irf": ["1pl"]}})
    assert np.isfinite(scores.filter(regex=r"^(pv\d|eap)")).all(axis=None)


def test_pisa_slopes_and_between_school_shares_are_close_to_the_official_ones(shared):
    cycles = {
        year: {
            "preset": "pisa2015" if year == "2015" else "pisa2000",
            "responses": f"PISA_COG_{'' if year == '2015' else 'S_'}{year}.rda",
            "join": {"file": f"PISA_STU_{year}.rda"},
        }
        for year in ("2009", "2012", "2015")
    }
    scores = compute_scores(
        {"folder": shared / "data/official/pisa_turkey", "domain": "science", "cycles": cycles}
    )
    official = pd.read_csv(shared / "reference/official_results.csv", dtype={"cycle": str})
    official = official.query("study == 'pisa' and domain == 'science' and subgroup == 'all'")
    expected = official.set_index(["cycle", "statistic"])["estimate"]
    for cycle, students in scores.assign(ses=scores["escs"], sex=scores["sex"] == "girls").groupby("cycle"):
        values = students.filter(regex=r"^pv\d").to_numpy().T
        slope, _, between_share = np.mean([compute_statistics(students, draw) for draw in values], axis=0)
        sd = np.sqrt(np.diag(np.cov(values, aweights=students["weight"]))).mean()
        assert slope * sd / 100 == pytest.approx(expected[cycle, "slope_ESCS"], abs=2)
        assert between_share == pytest.approx(expected[cycle, "between_school"], abs=7)
        assert students["student"].is_unique


def test_undeclared_missing_code_does_not_attenuate_the_slope():
    data = simulate_schools([20] * 30, 0.5, seed=4)
    students = data["responses"]
    expected = compute_scores(data)
    actual = compute_scores(data | {"responses": students.assign(ses=students["ses"].fillna(9999))})
    np.testing.assert_allclose(actual["eap"], expected["eap"])
    assert actual["ses"].max() == 9999

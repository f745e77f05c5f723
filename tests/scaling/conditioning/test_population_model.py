"""The last stage of a calibration: regression, subgroups, tempered likelihoods and fit weights."""

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.scaling.calibration.pipeline import calibrate
from tests.scaling.studies import (
    DIF_OPTIONS,
    TREND_OPTIONS,
    edit_data,
    index_results,
    join_notices,
    run_allowing_failures,
    run_spec,
    simulate_gpcm_study,
)

SMALL_STUDY = {
    "countries": 3,
    "students": 400,
    "schools": 16,
    "link_units": 4,
    "unique_units": 1,
    "booklets": 1,
}
REGRESSION = {"regression": {"covariates": ["covariate"], "categorical": ["subgroup"]}}
FIT_WEIGHTS = {"person-fit": {"method": "weights"}}
BOTH_ERRORS = ["sampling", "linking"]
STATISTICS = ["mean", "sd", "p10"]


@pytest.fixture(scope="module")
def simulation():
    return multiverse.simulate(**SMALL_STUDY, items_per_unit=3, gap=0.6, covariate=0.6, not_reached=0.3)


def index_by_subgroup(results, columns="estimate", name="estimates"):
    frame = getattr(results, name)
    keys = [key for key in ("country", "cycle", "to_cycle", "subgroup", "statistic") if key in frame]
    return frame.astype(dict.fromkeys(keys, str)).set_index(keys)[columns].sort_index()


def simulate_short_test(students=6000):
    """Simulate six items in two countries. Subgroup b is 0.8 above a, with an SD of 1.2 against 0.8."""
    steps = np.linspace(-1, 1.5, 6)[:, None]
    data = simulate_gpcm_study(np.full(6, 1.3), steps, [0, 0.8, 0.3, 1.1], [0.8, 1.2, 0.8, 1.2], students)
    index = data["responses"]["country"].str[1].astype(int)
    data["responses"] = data["responses"].assign(
        country=np.where(index < 2, "X", "Y"), sex=np.where(index % 2, "b", "a")
    )
    return data


def test_subgroup_means_and_sds_are_not_shrunk_on_a_short_test():
    data = simulate_short_test()
    actual = index_by_subgroup(run_spec(data, by="sex")).xs("all", level="cycle")
    ability = data["responses"]["ability"]
    truth = (500 + 100 * (ability - ability.mean()) / ability.std()).groupby(
        [data["responses"]["country"], data["responses"]["sex"]]
    )
    # Shrinking by the reliability would take over 10 points from each mean. Standard errors are near 1.5.
    for (country, sex), values in truth:
        assert actual[country, sex, "mean"] == pytest.approx(values.mean(), abs=3)
        assert actual[country, sex, "sd"] == pytest.approx(values.std(), abs=4)


def test_subgroups_sum_to_their_group_and_gaps_are_differences(simulation):
    actual = index_by_subgroup(run_spec(simulation.data(), by="subgroup", statistics=STATISTICS)).unstack(
        "subgroup"
    )
    (gap,) = set(actual.columns) - {"all", "0", "1"}
    assert actual[gap].to_numpy() == pytest.approx(actual["1"] - actual["0"])
    rows = simulation.responses
    shares = (rows["weight"] * rows["subgroup"]).groupby(rows["country"]).sum() / rows.groupby("country")[
        "weight"
    ].sum()
    means = actual.xs("mean", level="statistic")
    assert means["all"].to_numpy() == pytest.approx(means["0"] + shares.to_numpy() * means[gap])


def test_students_without_a_subgroup_contribute_only_to_their_country(simulation):
    responses = simulation.responses.assign(
        subgroup=simulation.responses["subgroup"].where(lambda x: x.index % 4 > 0)
    )
    actual = index_by_subgroup(run_spec(edit_data(simulation, responses), by="subgroup"))
    with_explicit_level = index_by_subgroup(
        run_spec(edit_data(simulation, responses.fillna({"subgroup": 2})), by="subgroup")
    )
    assert len(actual) < len(with_explicit_level)
    assert actual.to_numpy() == pytest.approx(with_explicit_level[actual.index].to_numpy(), abs=1e-6)


@pytest.mark.parametrize("choices", [{}, {"dif": "separate", "not_reached": "two-step", "irf": "1pl"}])
def test_a_constant_covariate_changes_nothing(simulation, choices):
    data, settings = edit_data(simulation, simulation.responses.assign(same=0.1)), {"statistics": STATISTICS}
    baseline = run_spec(data, choices, errors=BOTH_ERRORS, **settings)
    constant = {"population": {"regression": {"covariates": ["same"]}}}
    actual = run_spec(data, choices | constant, errors=BOTH_ERRORS, **settings)
    assert index_by_subgroup(actual).to_numpy() == pytest.approx(
        index_by_subgroup(baseline).to_numpy(), abs=1e-3
    )
    # Both are first-order in the replicate weights, and differ in the second order.
    assert index_by_subgroup(actual, ["se", "le"]).to_numpy() == pytest.approx(
        index_by_subgroup(baseline, ["se", "le"]).to_numpy(), rel=0.03
    )


def test_estimates_are_invariant_to_order_coding_and_collinear_columns(simulation):
    rows = simulation.responses.assign(
        books=lambda rows: pd.qcut(rows["ability"] + rows.index % 3, 3, labels=list("abc")).astype(str),
        covariate=lambda rows: rows["covariate"].where(rows.index % 7 > 0),
    )
    recoded = rows.assign(
        books=rows["books"].map({"a": "z", "b": "m", "c": "n"}), covariate=5 - 100 * rows["covariate"]
    ).sample(frac=1, random_state=1)

    def compute_estimates(responses, *covariates, **parameters):
        option = {"regression": {"covariates": list(covariates)} | parameters}
        return index_by_subgroup(
            run_spec(edit_data(simulation, responses), {"population": option})
        ).to_numpy()

    for variance_share in (1, 0.6):
        expected = compute_estimates(rows, "books", "covariate", components=variance_share)
        assert compute_estimates(recoded, "cov*", "books", components=variance_share) == pytest.approx(
            expected, abs=1e-4
        )
    # A repeated column halves the ridge on its coefficient, which is worth about 0.001 points.
    repeated = compute_estimates(rows.assign(covariate2=2 * rows["covariate"]), "books", "cov*")
    assert repeated == pytest.approx(compute_estimates(rows, "books", "covariate"), abs=0.01)


def test_too_many_regressors_are_rejected_and_components_reduce_them(simulation):
    noise = np.random.default_rng(0).normal(size=(len(simulation.responses), 90))
    data = edit_data(simulation, simulation.responses.join(pd.DataFrame(noise).add_prefix("noise")))
    options = [
        {"regression": {"covariates": ["noise*"], "components": variance_share}}
        for variance_share in (1, 0.9)
    ]
    results = run_allowing_failures(data, {"population": options})
    (message,) = results.failed["message"]
    assert "90 regressors for the 400 students" in message and "components" in message


def test_not_reached_covariate_removes_bias_from_ability_dependent_stopping():
    data = simulate_gpcm_study(np.full(8, 1.2), np.zeros((8, 1)), [0, 0, 0.8, -0.8], [1, 1, 0.6, 0.6], 20000)
    rows, unreached_items = data["responses"], [f"Q{index:03}" for index in range(1, 8)]
    rows.loc[rows["country"] == "C3", unreached_items] = 7
    rows["country"] = np.where(rows["country"] < "C2", "finishing", "stopping")
    actual = index_results(
        run_spec(data | {"codes": {"not_reached": [7]}}, {"not_reached": ["ignored", "covariate"]})
    )
    gaps = actual.xs("mean", level="statistic").unstack("country").diff(axis=1)["stopping"].droplevel("cycle")
    assert gaps["ignored"] > 20 and abs(gaps["covariate"]) < 5


@pytest.mark.parametrize(
    "choices",
    [
        {"population": REGRESSION, "not_reached": "covariate"},
        {"dependence": "resampled", "dif": "anchored"},
        {"behaviour": FIT_WEIGHTS, "population": "skewed"},
    ],
)
def test_errors_agree_with_refits(simulation, choices):
    linearized, refitted = (
        index_by_subgroup(
            run_spec(simulation.data(), choices, by="subgroup", errors=BOTH_ERRORS, refit=refit), ["se", "le"]
        )
        for refit in (False, True)
    )
    ratios = linearized / refitted
    assert ratios.to_numpy() == pytest.approx(1, abs=0.05)
    assert ratios.median().to_numpy() == pytest.approx(1, abs=0.02)


def simulate_three_domains(students=4000):
    """Simulate abilities that correlate 0.8. In Y, the weaker half in maths have no reading responses."""
    generator = np.random.default_rng(2)
    abilities = generator.multivariate_normal(np.zeros(3), 0.8 + 0.2 * np.eye(3), 2 * students)
    rows, domains = pd.DataFrame({"country": np.repeat(["X", "Y"], students)}), {}
    for ability, domain, length in zip(abilities.T, ["reading", "maths", "science"], [6, 14, 8], strict=True):
        for index, difficulty in enumerate(np.linspace(-1.2, 1.2, length)):
            rows[f"{domain}{index}"] = 1.0 * (
                1.4 * (ability - difficulty) > generator.logistic(size=len(rows))
            )
            domains[f"{domain}{index}"] = domain
    is_low_scorer = (rows["country"] == "Y") & (rows.filter(like="maths").sum(axis=1) < 7)
    rows.loc[is_low_scorer, rows.filter(like="reading").columns] = np.nan
    rows.loc[::2, rows.filter(like="science").columns] = np.nan
    items = pd.DataFrame({"item": domains.keys(), "domain": domains.values()})
    return {"responses": rows, "items": items, "country": "country"}, abilities[:, 0]


DOMAINS = {"population": {"regression": {"domains": "domain"}}, "item_set": {"where": {"domain": "reading"}}}


def test_other_domains_recover_students_without_target_responses():
    data, ability = simulate_three_domains()
    # The maths score decides who takes reading, so only `adaptive: false` deletes the maths responses.
    unconditioned = index_by_subgroup(
        run_spec(data | {"adaptive": False}, DOMAINS | {"population": "normal"})
    )
    conditioned = index_by_subgroup(run_spec(data, DOMAINS))
    gap = 100 * (ability[4000:].mean() - ability[:4000].mean())
    assert unconditioned["Y", "all", "all", "mean"] - unconditioned["X", "all", "all", "mean"] > gap + 40
    # The standard error of the difference is about 3.
    assert conditioned["Y", "all", "all", "mean"] - conditioned["X", "all", "all", "mean"] == pytest.approx(
        gap, abs=7
    )
    assert conditioned["Y", "all", "all", "sd"] == pytest.approx(100, abs=5)

    scores = multiverse.scores(
        {"data": data, "choices": {key: [DOMAINS[key]] for key in DOMAINS}, "errors": []}
    )
    errors = ((scores["eap"] - 500) / 100 - ability) / (scores["eap_sd"] / 100)
    assert errors.groupby(scores["wle"].isna()).std().to_numpy() == pytest.approx(1, abs=0.06)


def test_other_domains_need_a_target_and_a_column():
    data = simulate_three_domains(200)[0]
    results = run_spec(data, DOMAINS | {"item_set": [DOMAINS["item_set"], "all"]})
    assert len(results.universes) == 1 and "to name the one to report" in join_notices(results)
    with pytest.raises(multiverse.SpecError, match="Did you mean 'domain'"):
        run_spec(data, DOMAINS | {"population": {"regression": {"domains": "domian"}}})
    with pytest.raises(multiverse.SpecError, match="needs something to regress on"):
        run_spec(data, {"population": "regression"})


def test_conditioning_combines_with_every_dif_treatment_and_trend():
    simulation = multiverse.simulate(
        **SMALL_STUDY | {"students": 200}, cycles=2, items_per_unit=3, gap=0.6, covariate=0.6
    )
    choices = {
        "dif": DIF_OPTIONS,
        "trend": TREND_OPTIONS,
        "population": REGRESSION,
        "dependence": "resampled",
    }
    results = run_spec(
        simulation.data(), choices | {"not_reached": "covariate"}, by="subgroup", errors=BOTH_ERRORS
    )
    assert len(results.universes) == 20
    for frame in (results.estimates, results.trends):
        assert (frame[["se", "le"]] > 0).all(axis=None)


def test_likelihoods_include_the_regression_and_exclude_tempering(simulation):
    def compute_fit_statistics(**choices):
        option_lists = {name: [option] for name, option in choices.items()}
        plan = multiverse.plan({"data": simulation.data(), "choices": option_lists, "errors": []})
        (planned,) = plan.calibrations.values()
        return calibrate(
            planned, plan.study.items, list(plan.study.cycles), plan.spec.request.errors, 1
        ).fit_statistics

    baseline, tempered, regressed = (
        compute_fit_statistics(irf="2pl"),
        compute_fit_statistics(dependence="resampled"),
        compute_fit_statistics(population=REGRESSION),
    )
    assert tempered.log_likelihoods == pytest.approx(baseline.log_likelihoods)
    assert tempered.held_out == pytest.approx(baseline.held_out)
    assert (tempered.parameter_count, regressed.parameter_count) == (
        baseline.parameter_count,
        baseline.parameter_count + 6,
    )
    fitted_gain = (regressed.log_likelihoods - baseline.log_likelihoods).sum()
    held_out_gain = (regressed.held_out[0] - baseline.held_out[0]) @ baseline.held_out[1]
    assert 0.9 * fitted_gain < held_out_gain < fitted_gain


def test_corrected_linking_errors_agree_with_refits():
    simulation = multiverse.simulate(
        **SMALL_STUDY | {"countries": 2, "schools": 8}, items_per_unit=3, gap=0.6, dif_sd=0.5
    )
    linearized, refitted = (
        index_by_subgroup(
            run_spec(simulation.data(), by="subgroup", errors=["corrected-linking"], refit=refit), "le"
        )
        for refit in (False, True)
    )
    assert linearized.to_numpy() ** 2 == pytest.approx(refitted.to_numpy() ** 2, rel=0.05, abs=3)


def test_fit_weights_downweight_random_responders():
    data = simulate_gpcm_study(np.full(40, 1.5), np.linspace(-3, 2, 40)[:, None], [0, 0, 0], [1, 1, 1], 2000)
    rows, items = data["responses"], list(data["items"]["item"])
    is_random = (rows["country"] == "C2") & (rows.index % 5 == 0)
    rows.loc[is_random, items] = (np.random.default_rng(0).random((is_random.sum(), 40)) < 0.25).astype(int)
    lenient = {"person-fit": {"method": "weights", "cutoff": 1000}}
    baseline, weighted, unweighted = (
        index_by_subgroup(run_spec(data, {"behaviour": option}))
        for option in ("ignore", FIT_WEIGHTS, lenient)
    )

    def compute_deficit(actual):
        means = actual.xs("mean", level="statistic").to_numpy()
        return means[:2].mean() - means[2]

    # Misfitting students are downweighted and not removed, so some of their effect remains.
    assert compute_deficit(baseline) > 25 and 0 < compute_deficit(weighted) < compute_deficit(baseline) / 2
    assert unweighted.to_numpy() == pytest.approx(baseline.to_numpy(), abs=1e-3)
    with pytest.raises(multiverse.SpecError, match="needs `method: weights`"):
        run_spec(data, {"behaviour": {"person-fit": {"cutoff": 2}}})


def test_subgroups_of_a_skewed_population_keep_their_gap_and_the_skew():
    generator = np.random.default_rng(4)
    sex = np.arange(16000) % 2
    ability = 0.6 * sex - np.sinh(np.arcsinh(generator.normal(size=len(sex))) + 0.5)
    is_correct = 1.4 * (ability[:, None] - np.linspace(-2.5, 1, 12)) > generator.logistic(size=(len(sex), 12))
    rows = pd.DataFrame(is_correct.astype(int)).add_prefix("Q").assign(country="X", sex=sex)
    data = {"responses": rows, "items": {"columns": ["Q*"]}, "country": "country"}
    skewed, normal = (
        index_by_subgroup(run_spec(data, {"population": shape}, by="sex", statistics=["mean", "p50"]))[
            "X", "all"
        ]
        for shape in ("skewed", "normal")
    )
    truth = pd.Series(500 + 100 * (ability - ability.mean()) / ability.std()).groupby(sex)
    for level, values in truth:
        assert skewed[str(level), "mean"] == pytest.approx(values.mean(), abs=1.5)
        assert skewed[str(level), "p50"] == pytest.approx(values.median(), abs=3)
        assert abs(normal[str(level), "p50"] - values.median()) > 5


def test_a_subgroup_that_a_replicate_leaves_out_has_an_estimate_and_no_sampling_error(simulation):
    rows = simulation.responses
    is_first_school = rows["school"] == rows.groupby("country")["school"].transform("first")
    responses = rows.assign(subgroup=is_first_school * 1, half=rows["half"].where(~is_first_school, 0))
    results = run_spec(
        edit_data(simulation, responses), by="subgroup", errors=BOTH_ERRORS, statistics=STATISTICS
    )
    actual = index_by_subgroup(results, ["estimate", "se", "le"])
    assert actual[["estimate", "le"]].notna().all(axis=None)
    missing_share = actual["se"].isna().groupby("subgroup").mean()
    assert (missing_share["1"], missing_share["0"], missing_share["all"]) == (1, 0, 0)
    assert "Some sampling errors are unknown" in join_notices(results)

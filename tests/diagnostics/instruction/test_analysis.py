"""BDIFF, against a direct maximisation of the likelihood and against simulated values."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import multiverse
from multiverse.diagnostics import instructional_sensitivity
from multiverse.diagnostics.instruction import variance_design
from multiverse.diagnostics.instruction.model import SplitPartialCredit, estimate_bdiff
from multiverse.errors import DataError, SpecError
from multiverse.irt.irf.response_functions import ItemResponseFunction
from multiverse.irt.patterns import ScoredResponses

NODES = np.linspace(-7, 7, 57)


def compute_probabilities(slope, steps, ability):
    """Return GPCM probabilities [student, score], from step difficulties [step] or [student, step]."""
    return special.softmax(
        np.pad((slope * (ability[:, None] - steps)).cumsum(axis=1), ((0, 0), (1, 0))), axis=1
    )


def simulate_responses(students, true_bdiff, items=12, seed=1):
    """Simulate classes of 20. The untaught have mean -0.5 and SD 1.2, and item 0 has slope 0.8."""
    rng = np.random.default_rng(seed)
    classes = np.arange(students) // 20
    taught = classes % 5 < 3
    ability = np.where(taught, 1, 1.2) * rng.normal(size=students) - 0.5 * ~taught
    responses = {}
    for item in range(items):
        bdiff = np.array(true_bdiff.get(item, [0]))
        steps = 0.6 * np.sin(item) + 0.5 * np.arange(len(bdiff)) + np.outer(~taught, bdiff)
        cumulative = compute_probabilities(0.8 + 0.3 * (item % 4), steps, ability).cumsum(axis=1)
        responses[f"i{item}"] = (cumulative[:, :-1] < rng.random((students, 1))).sum(axis=1)
    return pd.DataFrame(responses), pd.DataFrame({"topic": taught}), pd.Series(classes)


def differentiate_numerically(function, point, step_size=1e-4):
    perturbations = step_size * np.eye(len(point))
    return np.array([function(point + step) - function(point - step) for step in perturbations]) / (
        2 * step_size
    )


def maximize_directly(responses, taught, weights, clusters):
    """Return the ML estimates, and the model-based and sandwich errors of the two BDIFFs of item 0.

    The parameters are slopes and step difficulties. The other items are dichotomous, and
    a score of 0.25 on any of them is fractional credit.
    """
    scores, anchor_count = responses.to_numpy(), responses.shape[1] - 1

    def compute_log_likelihoods(point):
        bdiff, steps, (slope, mean, log_sd), slopes, difficulties = np.split(
            point, [2, 4, 7, 7 + anchor_count]
        )
        row_log_likelihoods = np.empty(len(scores))
        for group_mask, ability, group_steps in (
            (taught, NODES, steps),
            (~taught, mean + np.exp(log_sd) * NODES, steps + bdiff),
        ):
            logits, anchor_scores = (
                slopes[:, None] * (ability - difficulties[:, None]),
                scores[group_mask, 1:],
            )
            node_log_likelihoods = np.log(compute_probabilities(slope, group_steps, ability)).T[
                scores[group_mask, 0].astype(int)
            ]
            node_log_likelihoods += anchor_scores @ special.log_expit(logits) + (
                1 - anchor_scores
            ) @ special.log_expit(-logits)
            row_log_likelihoods[group_mask] = np.log(
                np.exp(node_log_likelihoods) @ special.softmax(-(NODES**2) / 2)
            )
        return weights * row_log_likelihoods

    def compute_log_likelihood(point):
        return compute_log_likelihoods(point).sum()

    start = np.r_[0, 0, 0, 0, 1, 0, 0, np.ones(anchor_count), np.zeros(anchor_count)]
    optimum = optimize.minimize(lambda point: -compute_log_likelihood(point), start, method="BFGS").x
    bread = np.linalg.inv(
        -differentiate_numerically(
            lambda point: differentiate_numerically(compute_log_likelihood, point), optimum
        )
    )
    cluster_gradients = (
        pd.DataFrame(differentiate_numerically(compute_log_likelihoods, optimum).T)
        .groupby(clusters)
        .sum()
        .to_numpy()
    )
    sandwich_covariance = (
        bread
        @ cluster_gradients.T
        @ cluster_gradients
        @ bread
        * len(cluster_gradients)
        / (len(cluster_gradients) - 1)
    )
    return optimum, np.sqrt(bread.diagonal()[:2]), np.sqrt(sandwich_covariance.diagonal()[:2])


@pytest.fixture(scope="module")
def small_sample():
    return simulate_responses(600, {0: [0.6, 0.2]}, items=5)


@pytest.fixture(scope="module")
def large_sample():
    """Items 4 to 6 belong to no topic, and yet are much easier for the taught."""
    return simulate_responses(
        30_000, {0: [0.6, 0.0], 1: [0.28], 2: [-0.5], 4: [0.7], 5: [0.6], 6: [0.8]}, items=14
    )


TOPICS = {f"i{item}": "topic" for item in range(4)}
TRUE_BDIFF = [0.6, 0.0, 0.28, -0.5, 0.0]


def test_split_item_gradients_match_finite_differences():
    irf, parameters = SplitPartialCredit(3), np.random.default_rng(1).normal(0, 0.5, (2, 7))
    arguments = parameters, NODES, irf.compute_probabilities(parameters, NODES)
    np.testing.assert_allclose(
        irf.compute_log_gradients(*arguments),
        ItemResponseFunction.compute_log_gradients(irf, *arguments),
        atol=1e-5,
    )


@pytest.mark.parametrize("design", ["plain", "weights", "clusters"])
def test_estimates_errors_and_curves_match_direct_maximization(small_sample, design):
    responses, taught, classes = small_sample
    weights = pd.Series(np.random.default_rng(2).uniform(10, 50, 600))
    arguments = {
        "plain": {},
        "weights": {"weights": weights},
        "clusters": {"weights": weights, "clusters": classes % 7},
    }
    result = instructional_sensitivity(
        responses, taught, {"i0": "topic"}, anchoring="others", **arguments[design]
    )
    optimum, model_errors, sandwich_errors = maximize_directly(
        responses,
        taught["topic"].to_numpy(),
        1 if design == "plain" else weights.to_numpy() / 30,
        classes.to_numpy() % 7 if design == "clusters" else np.arange(600),
    )
    np.testing.assert_allclose(result.steps["bdiff"], optimum[:2], atol=2e-4)
    np.testing.assert_allclose(result.steps["difficulty_taught"], optimum[2:4], atol=2e-4)
    np.testing.assert_allclose(
        result.steps["se"], model_errors if design == "plain" else sandwich_errors, rtol=1e-3
    )
    assert result.groupings["untaught_mean"].item() == pytest.approx(optimum[5], abs=2e-4)
    assert set(result.steps["df"]) == {{"plain": np.inf, "weights": 599, "clusters": 6}[design]}
    curves_at_one = result.curves[result.curves["ability"] == 1]
    expected = compute_probabilities(optimum[4], optimum[2:4] + optimum[:2], np.ones(1))[0]
    np.testing.assert_allclose(curves_at_one["untaught"], expected, atol=2e-4)


def test_fractional_credit_weights_both_categories(small_sample):
    responses, taught = small_sample[0].astype(float), small_sample[1]["topic"].to_numpy()
    responses.loc[::7, "i1"] = 0.25
    codes = np.where(responses == 0.25, 3, responses + 1).T.astype(np.uint8)
    scored = ScoredResponses(codes, np.array([2, 1, 1, 1, 1]), np.array([0, 0.25, 0, 0, 0]))
    result = estimate_bdiff(scored, taught, np.arange(5) == 0, variance_design.build_independent_design(600))
    np.testing.assert_allclose(
        result.bdiff[0], maximize_directly(responses, taught, 1, np.arange(600))[0][:2], atol=2e-4
    )
    # The same fractional item, now split: exchanging the groups negates its difference in log odds.
    original, exchanged = (
        estimate_bdiff(scored, group, np.arange(5) == 1, variance_design.build_independent_design(600))
        for group in (taught, ~taught)
    )
    np.testing.assert_allclose(
        original.bdiff * original.slopes, -exchanged.bdiff * exchanged.slopes, atol=1e-4
    )


def test_batched_samples_match_separate_fits():
    def fit_samples(seeds):
        data = [simulate_responses(400, {0: [0.5, 0.3]}, items=5, seed=seed) for seed in seeds]
        responses, taught = (pd.concat([sample[part] for sample in data]).to_numpy() for part in (0, 1))
        scored = ScoredResponses((responses.T + 1).astype(np.uint8), responses.max(axis=0), np.zeros(5))
        samples = np.arange(len(taught)) // 400
        return estimate_bdiff(
            scored,
            taught[:, 0],
            np.arange(5) == 0,
            variance_design.build_independent_design(len(taught)),
            samples=samples,
        )

    batched, single = fit_samples([1, 2, 3]), fit_samples([2])
    np.testing.assert_allclose(batched.bdiff[1], single.bdiff[0], atol=1e-4)
    np.testing.assert_allclose(batched.covariance[1], single.covariance[0], atol=1e-4)


@pytest.mark.parametrize("anchoring", ["purified", "single", ["I8", "i9", "i10"]])
def test_simulated_bdiff_is_recovered_despite_sensitive_anchor_candidates(large_sample, anchoring):
    result = instructional_sensitivity(
        *large_sample[:2], TOPICS, clusters=large_sample[2], anchoring=anchoring
    )
    assert (result.steps["se"] < 0.05).all()
    assert ((result.steps["bdiff"] - TRUE_BDIFF).abs() < 3 * result.steps["se"]).all()
    insensitive_items = {f"i{item}" for item in range(7, 14)}
    assert set(result.anchors["item"]) <= insensitive_items
    assert len(result.anchors) == {"purified": 7, "single": 1}.get(str(anchoring), 3)
    if anchoring == "purified":
        assert result.steps["effect"].tolist() == ["large", "negligible", "moderate", "large", "negligible"]
        assert result.items["sensitive"].tolist() == ["yes", "yes", "no", "no"]
        np.testing.assert_allclose(
            result.groupings[["untaught_mean", "untaught_sd"]], [[-0.5, 1.2]], atol=0.05
        )


def test_unscreened_anchors_bias_bdiff_downward(large_sample):
    result = instructional_sensitivity(*large_sample[:2], TOPICS, anchoring="others")
    assert (result.steps["bdiff"] < np.array(TRUE_BDIFF) - 0.1).all()


def test_students_with_unknown_exposure_are_excluded_in_any_row_order(small_sample):
    responses, taught, classes = small_sample
    is_known = np.arange(600) % 9 > 0
    shuffled = responses.sample(frac=1, random_state=1).index
    masked = taught.astype(float).where(pd.Series(is_known), axis=0)
    result = instructional_sensitivity(
        responses.loc[shuffled], masked.loc[shuffled], {"i0": "topic"}, clusters=classes[shuffled]
    )
    dropped = instructional_sensitivity(
        responses[is_known], taught[is_known], {"i0": "topic"}, clusters=classes[is_known]
    )
    pd.testing.assert_frame_equal(result.steps, dropped.steps, atol=1e-4)
    assert result.groupings["unknown"].item() == (~is_known).sum()


def test_items_that_cannot_be_tested_are_skipped_with_the_reason():
    responses, taught, classes = simulate_responses(1000, {1: [0, 0]})
    responses, untaught = responses.astype(float), taught.index[~taught["topic"]]
    responses.loc[untaught[99:], "i0"] = np.nan
    responses.loc[untaught, "i1"] = responses.loc[untaught, "i1"].clip(upper=1)
    responses.loc[untaught[100:], "i2"] = np.nan
    responses["i3"] = 1 - responses["i3"]
    topics = TOPICS | {"i4": "everyone", "i5": "one"}
    result = instructional_sensitivity(
        responses,
        taught.assign(everyone=1, one=classes >= 6),
        topics,
        clusters=classes.clip(lower=5),
    )
    assert result.items["skipped"].tolist() == [
        "99 responses from the untaught, under 100",
        "none of the untaught has score 2",
        "",
        "its slope is not positive, or has no finite estimate",
        "0 responses from the untaught, under 100",
        "one group's responses all come from one cluster",
    ]
    assert result.steps["item"].tolist() == ["i2"]
    assert not set(result.anchors["item"]) & set(TOPICS)


def test_a_topic_of_all_items_needs_named_anchors(small_sample):
    topics = dict.fromkeys(small_sample[0], "topic")
    result = instructional_sensitivity(*small_sample[:2], topics)
    assert result.steps.empty
    assert result.items["skipped"].str.contains("no anchor").all()
    named = instructional_sensitivity(*small_sample[:2], topics, anchoring=["i3", "i4"])
    assert named.items["skipped"].tolist() == ["", "", "", *["it is named as an anchor"] * 2]


@pytest.mark.parametrize(
    ("build_overrides", "message"),
    [
        (lambda arguments: {"topics": {"i0": "topik"}}, "Did you mean 'topic'"),
        (lambda arguments: {"topics": {"j0": "topic"}}, "names j0"),
        (lambda arguments: {"taught": arguments["taught"] * 3}, "from 0 to 1"),
        (lambda arguments: {"taught": arguments["taught"][::-1]}, "index of `responses`"),
        (lambda arguments: {"responses": arguments["responses"].assign(i2=0.5)}, "other values in i2"),
        (lambda arguments: {"weights": pd.Series(np.arange(600.0))}, "not positive numbers for 1 student"),
        (lambda arguments: {"clusters": pd.Series([None] * 600)}, "empty for 600"),
        (lambda arguments: {"anchoring": "purify"}, "Did you mean 'purified'"),
        (lambda arguments: {"anchoring": ["i44"]}, "i44 are not items"),
    ],
)
def test_errors_name_the_invalid_argument(small_sample, build_overrides, message):
    arguments = {"responses": small_sample[0], "taught": small_sample[1], "topics": {"i0": "topic"}}
    with pytest.raises(DataError, match=message):
        instructional_sensitivity(**arguments | build_overrides(arguments))


@pytest.fixture
def study(tmp_path):
    responses, taught, classes = simulate_responses(3000, {0: [0.7, 0.0]}, items=8)
    answers = np.where(classes == 0, 9, np.where(taught["topic"], 1 + classes % 2, 3))
    table = responses.assign(country="A", weight=1.0 + classes % 3, school=classes, Q1=answers)
    table.to_csv(tmp_path / "responses.csv", index=False)
    (tmp_path / "topics.csv").write_text("item,grouping\ni0,q1\ni1,Q1\ni2,\n")

    def run_diagnostics(out=None, **changes):
        settings = {"topics": str(tmp_path / "topics.csv"), "groupings": ["Q*"], "taught": [1, 2]}
        data = {
            "responses": str(tmp_path / "responses.csv"),
            "items": pd.DataFrame({"item": list(responses)}),
        }
        spec = {
            "data": data | {name: name for name in ("country", "weight", "school")},
            "diagnostics": [{"instruction": settings | {"untaught": [3], "unknown": [9]} | changes}],
        }
        return multiverse.diagnose(spec, out=out, workers=1, cache=False, report=out is not None)

    return table, run_diagnostics


def test_spec_and_function_give_the_same_results(study, tmp_path):
    table, run_diagnostics = study
    result = run_diagnostics(tmp_path / "out", cluster="school")
    expected = instructional_sensitivity(
        table.filter(regex=r"^i\d"),
        table[["Q1"]].replace({2: 1, 3: 0, 9: np.nan}),
        {"i0": "Q1", "i1": "Q1"},
        weights=table["weight"],
        clusters=table["school"],
    )
    pd.testing.assert_frame_equal(result.instruction_steps.drop(columns="cycle"), expected.steps, atol=1e-5)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Instructionally sensitive: 1," in page
    assert "Category curves" in page
    # Half-samples of the same schools estimate the same variance, with the noise of their limited number.
    np.testing.assert_allclose(run_diagnostics().instruction_steps["se"], expected.steps["se"], rtol=0.25)


def test_report_states_when_every_item_is_skipped(study, tmp_path):
    study[1](tmp_path / "out", fewest_responses=5000)
    assert "Items tested: 0 of 2." in (tmp_path / "out" / "report.html").read_text()


def test_every_grouping_value_must_map_to_one_exposure(study):
    with pytest.raises(DataError, match=r"Q1 has the value\(s\) 9"):
        study[1](unknown=[8])
    with pytest.raises(SpecError, match="in two of"):
        study[1](unknown=[9, 3])

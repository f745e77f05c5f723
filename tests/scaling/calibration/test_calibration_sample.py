"""The calibration sample: calibrate_on, calibration_groups, fixed parameters and withheld responses."""

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.errors import SpecError
from tests.scaling.studies import (
    NO_EFFECTS,
    NO_MISSING,
    compare_with_truth,
    edit_data,
    index_results,
    run_spec,
)

BOTH_ERRORS = ["sampling", "linking"]


@pytest.fixture(scope="module")
def simulation():
    return multiverse.simulate(countries=4, students=800, schools=50, dif_sd=0.3)


def select_estimates(results, **prefixes):
    frame = results.estimates
    for column, value in prefixes.items():
        frame = frame[frame[column].str.startswith(value)]
    return frame.set_index(["country", "cycle", "statistic"])[["estimate", "se", "le"]].sort_index()


def assert_errors_match_refits(data, choices):
    linearized, refitted = (
        select_estimates(run_spec(data, choices, errors=BOTH_ERRORS, refit=refit)) for refit in (False, True)
    )
    # The same tolerances apply to the default errors on real data.
    np.testing.assert_allclose(linearized["se"], refitted["se"], rtol=0.05)
    np.testing.assert_allclose(linearized["le"], refitted["le"], rtol=0.1)


@pytest.mark.parametrize("dif", ["ignore", "anchored", "partial", "purify", "separate"])
def test_non_calibrating_countries_do_not_affect_calibrating_countries(simulation, dif):
    names, scale = ["C01", "C02", "C03"], {"scale": {"countries": ["C01", "C02", "C03"]}}
    with_others = select_estimates(
        run_spec(
            simulation.data(), {"dif": dif, "calibrate_on": {"countries": names}}, errors=BOTH_ERRORS, **scale
        )
    )
    without_others = select_estimates(
        run_spec(
            edit_data(simulation, simulation.responses.query("country in @names")),
            {"dif": dif},
            errors=BOTH_ERRORS,
        )
    )
    # Estimates differ by the nodes alone; errors also by the tolerance of the jackknife's steps.
    np.testing.assert_allclose(with_others.loc[names, "estimate"], without_others["estimate"], atol=0.01)
    np.testing.assert_allclose(with_others.loc[names, ["se", "le"]], without_others[["se", "le"]], rtol=0.02)
    assert with_others.loc["C04"].notna().all(axis=None)


@pytest.mark.parametrize("dif", ["ignore", "separate"])
def test_a_copy_of_a_calibrating_country_is_scored_as_that_country(simulation, dif):
    first = simulation.responses.query("country == 'C01'")
    data = edit_data(simulation, pd.concat([first, first.assign(country="COPY")]))
    actual = select_estimates(run_spec(data, {"dif": dif, "calibrate_on": {"countries": ["C01"]}}))[
        "estimate"
    ]
    np.testing.assert_allclose(actual["COPY"], actual["C01"], atol=0.01)


def test_errors_match_refits_when_calibrating_on_a_subset(simulation):
    assert_errors_match_refits(simulation.data(), {"calibrate_on": {"countries": ["C01", "C02"]}})


def test_an_unknown_calibrating_country_is_named(simulation):
    with pytest.raises(SpecError, match=r"no country 'C1'\. Did you mean 'C01'"):
        run_spec(simulation.data(), {"calibrate_on": {"countries": ["C1"]}})


@pytest.mark.parametrize("step_form", ["subtracted", "added", "absolute"])
def test_fixing_the_estimated_parameters_reproduces_the_fit(simulation, step_form):
    fitted = run_spec(simulation.data(), {"irf": "3pl"})
    table = fitted.items.drop_duplicates("item").set_index("item").loc[simulation.items["item"]]
    published = {"a": table["slope"] / 1.7, "b": table["difficulty"], "c": table["guessing"]}
    for step in (1, 2):
        values = table[f"step_{step}"]
        forms = {"subtracted": table["difficulty"] - values, "added": values - table["difficulty"]}
        published[f"d{step}"] = forms.get(step_form, values)
    columns = {"slope": "a", "difficulty": "b", "guessing": "c", "steps": "d", "step_form": step_form}
    data = edit_data(
        simulation,
        items=simulation.items.assign(**{name: values.to_numpy() for name, values in published.items()}),
    )
    with_fixed_items = run_spec(data, {"dif": {"fixed": columns | {"constant": 1.7}}})
    np.testing.assert_allclose(
        select_estimates(with_fixed_items)["estimate"], select_estimates(fitted)["estimate"], atol=0.01
    )
    assert with_fixed_items.universes["parameters"].item() == 2 * 4
    if step_form == "absolute":
        assert_errors_match_refits(data, {"dif": {"fixed": columns | {"constant": 1.7}}})


def test_an_item_without_a_published_parameter_is_named(simulation):
    items = simulation.items.assign(
        a=1.0, b=[np.nan] + [0.0] * (len(simulation.items) - 1), step1=0.1, step2=-0.1
    )
    with pytest.raises(SpecError, match=f"no number in 'b' for {items['item'].iloc[0]}"):
        run_spec(edit_data(simulation, items=items), {"dif": {"fixed": {"slope": "a", "difficulty": "b"}}})


@pytest.fixture(scope="module")
def bilingual_study():
    """A study in which one item has DIF in the minority language of C01."""
    simulation = multiverse.simulate(countries=3, students=3000, booklets=1, **NO_EFFECTS, **NO_MISSING)
    responses = simulation.responses.copy()
    responses["language"] = np.where((responses["country"] == "C01") & (responses.index % 6 == 0), "fr", "en")
    binary = simulation.items.query("max_score == 1")["item"]
    item = responses[binary].mean().sub(0.6).abs().idxmin()
    responses.loc[(responses["language"] == "fr") & (responses.index % 5 > 0), item] = 0
    return simulation, edit_data(simulation, responses), item


def test_dif_in_one_language_is_found_only_by_splitting(bilingual_study):
    simulation, data, item = bilingual_study
    results = run_spec(
        data, {"dif": "partial", "calibration_groups": ["countries", {"split": {"by": "language"}}]}
    )
    freed = results.items.query("freed or freed_in != ''")
    assert freed[["country", "item", "freed_in"]].to_numpy().tolist() == [["C01", item, "C01 (fr)"]]
    assert (
        compare_with_truth(results.estimates, simulation.groups)["gap"].abs().max() < 8
    )  # about 3 standard errors


def test_split_without_large_enough_parts_has_no_effect(bilingual_study):
    choices = {"calibration_groups": {"split": {"by": "language", "fewest": 1000}}}
    pd.testing.assert_frame_equal(
        select_estimates(run_spec(bilingual_study[1], choices, errors=BOTH_ERRORS)),
        select_estimates(run_spec(bilingual_study[1], errors=BOTH_ERRORS)),
    )


@pytest.mark.parametrize(
    ("choice", "ineffective", "effective"),
    [
        ("calibration_groups", {"split": {"by": "subgroup"}}, {"split": {"by": "subgroup", "fewest": 20}}),
        ("behaviour", {"rapid-guessing": {"seconds": 0.5}}, {"rapid-guessing": {"seconds": 20}}),
        ("item_set", {"position": {"clusters": [1, 2]}}, {"position": {"clusters": [1]}}),
    ],
)
def test_option_without_effect_is_reported_as_untested(choice, ineffective, effective):
    data = multiverse.simulate(countries=2, students=100, gap=0.2, times=True, positions=True).data()
    for option, untested in ((ineffective, [choice]), (effective, [])):
        grid = multiverse.plan({"data": data, "choices": {choice: [option]}}).grid
        assert [entry.choice for entry in grid.untested] == untested


@pytest.mark.parametrize(("has_single_item_unit", "universe_count"), [(False, 3), (True, 4)])
def test_3pl_is_excluded_if_unit_scores_leave_no_multiple_choice_item(
    simulation, has_single_item_unit, universe_count
):
    items = simulation.items.copy()
    if has_single_item_unit:
        items.loc[items["format"].eq("mc").idxmax(), "unit"] = "alone"
    choices = {"irf": ["2pl", "3pl"], "dependence": ["ignore", "unit-scores"]}
    grid = multiverse.plan({"data": edit_data(simulation, items=items), "choices": choices}).grid
    assert (len(grid.universes), len(grid.incompatibilities)) == (universe_count, 4 - universe_count)


def test_split_countries_have_correct_errors_and_student_scores(bilingual_study):
    choices = {
        "dif": ["partial"],
        "calibration_groups": [{"split": {"by": "language"}}],
        "calibrate_on": [{"countries": ["C01", "C02"]}],
    }
    assert_errors_match_refits(bilingual_study[1], choices)
    scores = multiverse.scores({"data": bilingual_study[1], "choices": choices, "errors": []})
    weights = bilingual_study[1]["responses"]["weight"].to_numpy()
    means = (scores["eap"] * weights).groupby(scores["country"]).sum() / pd.Series(weights).groupby(
        scores["country"]
    ).sum()
    np.testing.assert_allclose(
        means, select_estimates(run_spec(bilingual_study[1], choices))["estimate"][:, :, "mean"], atol=0.01
    )


def test_unit_scores_equal_a_study_of_the_sums():
    simulation = multiverse.simulate(countries=3, students=800, items_per_unit=3, **NO_MISSING)
    units = simulation.items.groupby("unit")
    sums = {
        unit: simulation.responses[list(items)].sum(axis=1, skipna=False) for unit, items in units["item"]
    }
    table = units["max_score"].sum().rename_axis("item").reset_index()
    summed = edit_data(
        simulation, simulation.responses.drop(columns=simulation.items["item"]).assign(**sums), table
    )
    actual, expected = (
        select_estimates(run_spec(simulation.data(), {"dependence": "unit-scores"}, errors=BOTH_ERRORS)),
        select_estimates(run_spec(summed, errors=BOTH_ERRORS)),
    )
    pd.testing.assert_frame_equal(actual, expected, atol=1e-3)


def test_rapid_responses_count_as_not_administered(simulation):
    items = simulation.items["item"].tolist()
    seconds = pd.DataFrame(
        np.random.default_rng(1).uniform(1, 41, (len(simulation.responses), len(items))), columns=items
    )
    timed = edit_data(simulation, simulation.responses.join(seconds.add_suffix("_time")), times="{item}_time")
    is_scored = simulation.responses[items].le(simulation.items.set_index("item")["max_score"]).fillna(False)
    blanked = simulation.responses.assign(**simulation.responses[items].mask(is_scored & (seconds < 5)))
    actual = index_results(run_spec(timed, {"behaviour": "rapid-guessing"})).to_numpy()
    np.testing.assert_allclose(
        actual, index_results(run_spec(edit_data(simulation, blanked))).to_numpy(), atol=1e-6
    )
    # A quarter of a median near 21 seconds is nearly the same threshold.
    by_share = index_results(run_spec(timed, {"behaviour": {"rapid-guessing": {"share": 5 / 21}}})).to_numpy()
    assert 0 < np.abs(by_share - actual).max() < 1


def test_position_filter_equals_masking_the_other_responses(simulation):
    units = sorted(set(simulation.items["unit"]))
    responses = multiverse.simulate(countries=3, students=800, booklets=1).responses
    responses["booklet"] = responses.index % len(units)
    order = pd.DataFrame(
        (booklet, item, 1 + (units.index(unit) + booklet) % len(units))
        for booklet in range(len(units))
        for item, unit in zip(simulation.items["item"], simulation.items["unit"], strict=True)
    ).set_axis(["booklet", "item", "position"], axis=1)
    is_late = order.pivot(index="booklet", columns="item", values="position").gt(3).loc[responses["booklet"]]
    blanked = responses.assign(**responses[is_late.columns].mask(is_late.to_numpy()))
    data = edit_data(
        simulation,
        responses,
        simulation.items.drop(columns="max_score"),
        booklets={"column": "booklet", "clusters": order},
    )
    actual = index_results(run_spec(data, {"item_set": {"position": {"clusters": [1, 2, 3]}}})).to_numpy()
    np.testing.assert_allclose(
        actual, index_results(run_spec(data | {"responses": blanked})).to_numpy(), atol=1e-6
    )


def test_rapid_guessing_needs_times_in_every_cycle():
    simulation = multiverse.simulate(countries=2, cycles=2, students=100, times=True)
    responses = simulation.responses.copy()
    responses.loc[responses["cycle"] == responses["cycle"].min(), responses.filter(like="_time").columns] = (
        np.nan
    )
    with pytest.raises(SpecError, match="no response times in 1"):
        run_spec(edit_data(simulation, responses), {"behaviour": "rapid-guessing"})

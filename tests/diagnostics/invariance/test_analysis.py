import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import multiverse
from multiverse.diagnostics import examine_invariance
from multiverse.errors import SpecError
from tests.null_multiverse.designs import simulate_design
from tests.null_multiverse.population import replace_sample_by_population
from tests.scaling.studies import edit_data

ITEM_NAMES = [f"I{index:02}" for index in range(12)]
THRESHOLDS = [np.array([b]) for b in np.linspace(-1.2, 1.2, 11)] + [np.array([-0.4, 0.6])]
MAX_SCORES = np.array([len(steps) for steps in THRESHOLDS])
ITEMS = pd.DataFrame(
    {"item": ITEM_NAMES, "unit": np.repeat(list("UVWXYZ"), 2), "cluster": np.repeat(list("PQ"), 6)}
)
BOOKLETS = {"column": "booklet", "clusters": {"1": ["P", "Q"], "2": ["Q", "P"]}}


def simulate_cycle(seed, students=3000, mean=0.0, drift=0.0, position_effect=0.0, booklet_2_proportion=0.5):
    rng = np.random.default_rng(seed)
    country, booklet = np.arange(students) % 2, 1 + (rng.random(students) < booklet_2_proportion)
    abilities = rng.normal(mean + 0.5 * country, 1)
    table = pd.DataFrame({"country": np.array(["A", "B"])[country], "booklet": booklet})
    for index, (steps, shift) in enumerate(zip(THRESHOLDS, np.broadcast_to(drift, 12), strict=True)):
        is_second_position = (index < 6) == (booklet == 2)
        logits = np.pad(
            ((abilities - shift - position_effect * is_second_position)[:, None] - steps).cumsum(axis=1),
            ((0, 0), (1, 0)),
        )
        table[ITEM_NAMES[index]] = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return table


def examine_cycles(earlier, later, items=ITEMS, **options):
    return examine_invariance({2000: earlier, 2009: later}, items, country="country", **options)


DRIFT = np.array([0.7, -0.7, 0.31, -0.31, *[0] * 8])


@pytest.fixture(scope="module")
def drifting_cycles():
    return simulate_cycle(1, 20_000), simulate_cycle(2, 20_000, mean=0.4, drift=DRIFT + 0.2)


def test_simulated_drift_is_recovered_and_classified(drifting_cycles):
    tables = examine_cycles(*drifting_cycles).tables
    items, test = tables["invariance_items"], tables["invariance_tests"].iloc[0]
    assert (np.abs(items["drift"] - DRIFT) < 3 * items["se"]).all() and items["se"].max() < 0.03
    assert items["drift_class"].tolist() == list("CCBB" + "A" * 8)
    assert test["df"] == MAX_SCORES.sum() - 1 and test["p"] < 1e-50
    models = tables["invariance_models"].set_index("model")
    assert (models[["aic", "bic", "caic"]].idxmin() == "cycle-specific").all()
    np.testing.assert_allclose(
        models["caic"] - models["deviance"], models["parameters"] * (np.log(40_000) + 1)
    )


def test_the_link_error_is_that_of_monseur_and_berezner(drifting_cycles):
    items = ITEMS.assign(unit=list("UVUWVWXXYYZZ"), anchor=["no"] * 2 + ["yes"] * 10)
    tables = examine_cycles(*drifting_cycles, items, link="anchor").tables
    link_errors, drift = (
        tables["invariance_link_errors"].set_index("item_set"),
        tables["invariance_items"]["drift"],
    )
    centered = drift - np.average(drift, weights=MAX_SCORES)
    totals = (centered * MAX_SCORES).groupby(items["unit"]).sum()
    assert link_errors.loc["common", "logits"] == pytest.approx(np.sqrt((totals**2).sum() / 30) / (13 / 6))
    assert link_errors["items"].to_dict() == {"link": 10, "common": 12}
    assert link_errors.loc["link", "logits"] < link_errors.loc["common", "logits"] / 2
    # The first cycle's mixture has variance 1 + 0.25^2.
    assert link_errors.loc["link", "points"] / link_errors.loc["link", "logits"] == pytest.approx(97, abs=2)


def test_dropping_an_item_that_got_harder_raises_the_trend():
    tables = examine_cycles(simulate_cycle(3, 10_000), simulate_cycle(4, 10_000, drift=np.eye(12)[5])).tables
    # The item's drift of 1 logit, shared among 13 score points, makes equal students look weaker.
    assert tables["invariance_link_errors"]["trend_shift"].item() == pytest.approx(97 / 13, abs=1)


def test_deviances_match_direct_maximization():
    cycles = [simulate_cycle(seed, 300).assign(country="A")[["country", *ITEM_NAMES[3:7]]] for seed in (5, 6)]
    nodes = np.linspace(-6, 6, 61)

    def compute_deviance(table, difficulties, mean, sd):
        signs = 2 * table[ITEM_NAMES[3:7]].to_numpy()[..., None] - 1
        likelihoods = special.expit(signs * (mean + sd * nodes - difficulties[:, None])).prod(axis=1)
        return -2 * np.log(likelihoods @ special.softmax(-(nodes**2) / 2)).sum()

    def compute_common_deviance(x):
        return compute_deviance(cycles[0], x[:4], 0, x[4]) + compute_deviance(cycles[1], x[:4], x[5], x[6])

    separate_deviances = [
        optimize.minimize(lambda x, t=t: compute_deviance(t, x[:4], 0, x[4]), np.ones(5)).fun for t in cycles
    ]
    models = examine_cycles(*cycles, ITEM_NAMES[3:7]).tables["invariance_models"]
    np.testing.assert_allclose(
        models["deviance"],
        [optimize.minimize(compute_common_deviance, np.ones(7)).fun, sum(separate_deviances)],
        atol=1e-2,
    )
    assert models["parameters"].tolist() == [7, 10]


def test_statistic_and_standard_errors_are_calibrated_without_drift():
    replications = [
        examine_cycles(simulate_cycle(seed, 600), simulate_cycle(100 + seed, 600, mean=0.3)).tables
        for seed in range(20)
    ]
    statistics = [tables["invariance_tests"]["statistic"].item() for tables in replications]
    items = pd.concat(tables["invariance_items"] for tables in replications)
    assert np.mean(statistics) == pytest.approx(12, abs=3 * np.sqrt(24 / 20))
    assert (items["drift"] / items["se"]).std() == pytest.approx(1, abs=0.14)


def test_design_effect_is_four_when_each_student_is_copied_four_times():
    cycles = [simulate_cycle(seed, 1500).rename_axis("school").reset_index() for seed in (7, 8)]
    original = examine_cycles(*cycles).tables
    replicated = examine_cycles(*(pd.concat([table] * 4) for table in cycles), school="school").tables
    test = replicated["invariance_tests"].iloc[0]
    assert test["statistic"] == pytest.approx(4 * original["invariance_tests"]["statistic"].item(), rel=1e-3)
    assert test["design_effect"] == pytest.approx(4, rel=0.15)
    ratios = replicated["invariance_items"]["se"] / original["invariance_items"]["se"]
    assert ratios.mean() == pytest.approx(1, abs=0.08)


def test_a_change_of_position_shows_as_drift_but_not_within_positions():
    earlier, later = (
        simulate_cycle(seed, 12_000, position_effect=0.4, booklet_2_proportion=proportion)
        for seed, proportion in ((9, 0.2), (10, 0.8))
    )
    tables = examine_cycles(earlier, later, booklets=BOOKLETS).tables
    effects = tables["invariance_positions"].query("position == 2")
    assert len(effects) == 2 and (np.abs(effects["effect"] - 0.4) < 3 * effects["se"]).all()
    items, errors = (
        tables["invariance_items"],
        tables["invariance_link_errors"].set_index("position")["logits"],
    )
    np.testing.assert_allclose(items["position_change"], np.repeat([0.6, -0.6], 6), atol=0.03)
    assert np.corrcoef(items["drift"], items["position_change"])[0, 1] > 0.95
    assert max(errors["1"], errors["2"]) < errors["all"] / 2


def test_dif_in_a_new_country_is_not_drift():
    earlier, later = (
        simulate_cycle(11),
        pd.concat([simulate_cycle(12), simulate_cycle(13, drift=2 * DRIFT).assign(country="C")]),
    )
    findings = examine_cycles(earlier, later)
    assert set(findings.tables["invariance_items"]["drift_class"]) == {"A"}
    assert any("Only the countries of both cycles are used: A, B" in notice for notice in findings.notices)
    assert "C" in set(
        examine_cycles(earlier, later, countries="all").tables["invariance_items"]["drift_class"]
    )


def test_an_item_with_an_empty_category_is_excluded_and_scoring_choices_apply():
    earlier, later = simulate_cycle(14), simulate_cycle(15)
    later["I11"] = later["I11"].clip(upper=1)
    later.loc[::2, "I00"] = 9
    findings = examine_cycles(earlier, later, codes={"omitted": [9]})
    assert findings.tables["invariance_tests"]["df"].item() == 10 and "a cycle: I11." in findings.notices[0]
    ignored = examine_cycles(earlier, later, codes={"omitted": [9]}, choices={"omitted": "ignored"})
    assert [result.tables["invariance_items"]["drift_class"][0] for result in (findings, ignored)] == [
        "C",
        "A",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"link": "anchr"}, "no column 'anchr'"),
        ({"link": "cluster"}, "yes or no"),
        ({"moderate": 0.5}, "must not be above"),
        ({"countries": "both"}, "unknown value 'both'"),
    ],
)
def test_invalid_settings_are_rejected(options, message):
    with pytest.raises(SpecError, match=message):
        examine_cycles(simulate_cycle(1, 200), simulate_cycle(2, 200), **options)


def test_one_cycle_needs_positions():
    with pytest.raises(SpecError, match="two cycles"):
        examine_invariance({2000: simulate_cycle(1)}, ITEMS, country="country")
    findings = examine_invariance({2000: simulate_cycle(1)}, ITEMS, country="country", booklets=BOOKLETS)
    assert list(findings.tables) == ["invariance_positions", "invariance_item_positions"]
    assert findings.tables["invariance_positions"]["items"].tolist() == [12, 12]


def diagnose_invariance(data, errors=()):
    results = multiverse.diagnose(
        {"data": data, "errors": list(errors), "diagnostics": "invariance"}, workers=1, cache=False
    )
    assert not results.failed
    return results


def test_routing_by_non_link_items_is_not_drift():
    population = replace_sample_by_population(simulate_design("design-change", 0, irf="1pl", countries=2))
    unlinked, deleted = (
        diagnose_invariance(data) for data in (population.data(), edit_data(population, adaptive=False))
    )
    assert unlinked.table("invariance_items")["drift"].abs().max() < 1e-3
    assert deleted.table("invariance_items")["drift"].abs().max() > 0.1
    assert unlinked.table("invariance_tests")["df"].equals(deleted.table("invariance_tests")["df"])


def test_unlinked_items_stay_out_of_the_tables_by_position():
    simulated = multiverse.simulate(countries=2, cycles=2, irf="1pl", positions=True, items_per_unit=2)
    unlinked, deleted = (
        diagnose_invariance(edit_data(simulated, adaptive=is_adaptive), ["sampling"])
        for is_adaptive in (True, False)
    )
    for name, keys in {"invariance_items": ["item"], "invariance_link_errors": ["position", "items"]}.items():
        pd.testing.assert_frame_equal(unlinked.table(name)[keys], deleted.table(name)[keys])
    columns = ["drift", "se", "position_change"]
    np.testing.assert_allclose(
        unlinked.table("invariance_items")[columns], deleted.table("invariance_items")[columns], atol=0.05
    )


def test_the_report_names_the_drifting_items(drifting_cycles, tmp_path):
    cycles = {
        name: {"responses": table[:4000]}
        for name, table in zip(("2000", "2009"), drifting_cycles, strict=True)
    }
    data = {"cycles": cycles, "items": ITEMS, "country": "country", "booklets": BOOKLETS}
    assert not multiverse.diagnose({"data": data, "diagnostics": "invariance"}, out=tmp_path).failed
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "2000 to 2009: the test rejects" in page and "at position 2 than at position 1" in page
    assert "I00" in page.partition("(class C) for")[2].partition(".")[0]

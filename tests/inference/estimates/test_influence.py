"""The table `influence`, against runs without the unit and against items that were made to misfit."""

import numpy as np
import pytest
import yaml

import multiverse
from multiverse.report.page import write_report
from tests.report.terminal.test_summary import capture_summary
from tests.results.synthetic import get_single_row

INVARIANT_STUDY = {
    **dict.fromkeys(("dif_sd", "drift_sd", "cycle_dif_sd", "omitted", "not_reached", "polytomous"), 0),
    "countries": 3,
    "cycles": 2,
    "students": 1500,
    "booklets": 1,
    "unique_units": 0,
}


@pytest.fixture(scope="module")
def simulated():
    return multiverse.simulate(**INVARIANT_STUDY)


def run_with_exposed_items(simulated, item_names, errors=("sampling", "linking"), **choices):
    """Run a study in which 70% of the first country's students know the answers to items in cycle 2."""
    responses = simulated.responses.copy()
    is_exposed = (responses["country"] == "C01") & (responses["cycle"].astype(str) == "2")
    for seed, name in enumerate(item_names):
        responses.loc[is_exposed & (np.random.default_rng(seed).random(len(responses)) < 0.7), name] = 1
    data = simulated.data() | {"responses": responses}
    choices = {choice: [option] for choice, option in choices.items()}
    return multiverse.run({"data": data, "choices": choices, "errors": list(errors)}, workers=1)


def get_unit_items(simulated, unit):
    return simulated.items.loc[simulated.items["unit"] == unit, "item"].tolist()


@pytest.mark.parametrize(
    "choices", [{"dif": "ignore"}, {"trend": "concurrent"}, {"dif": "separate", "linking": "mean-mean"}]
)
def test_an_exposed_item_is_named_with_the_effect_of_its_unit(simulated, choices):
    item = get_unit_items(simulated, "U02")[1]
    results = run_with_exposed_items(simulated, [item], **choices)
    without_unit = run_with_exposed_items(
        simulated, [item], (), item_set={"without": {"unit": "U02"}}, **choices
    )
    keys = {"country": "C01", "to_cycle": "2", "statistic": "mean"}
    row = get_single_row(results.influence, unit="U02", **keys)
    expected = (
        get_single_row(without_unit.trends, **keys).estimate - get_single_row(results.trends, **keys).estimate
    )
    assert (row.item, row.effect) == (item, pytest.approx(expected, abs=0.1))
    assert results.influence["effect"].abs().min() > 2


def test_no_item_is_named_if_the_whole_unit_is_exposed(simulated, tmp_path):
    results = run_with_exposed_items(simulated, get_unit_items(simulated, "U02"))
    rows = results.select("influence", country="C01", statistic="mean", unit="U02")
    assert len(rows) == 2 and rows["item"].isna().all() and (rows["effect"] < -10).all()
    page = write_report(results, tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'id="influence"' in page
    for text in (page, " ".join(capture_summary(results).split())):
        assert "leaving out the unit U02 moves the" in text


def test_the_table_is_empty_without_linking_errors(simulated):
    influence = run_with_exposed_items(simulated, [], errors=()).influence
    assert influence.empty and {"unit", "item", "effect"} <= set(influence)


def test_the_weak_link_item_of_icils_is_named(shared, monkeypatch):
    monkeypatch.chdir(shared / "specs")
    data = yaml.safe_load((shared / "specs" / "icils_trend.yaml").read_text(encoding="utf-8"))["data"]
    choices = {"omitted": ["ignored"], "linking": ["mean-mean"]}
    influence = multiverse.run({"data": data, "choices": choices, "errors": ["linking"]}, workers=1).select(
        "influence", to_cycle="2023", statistic="mean", item="C1S01Z"
    )
    assert len(influence) == 6 and (influence["effect"] > 10).all()

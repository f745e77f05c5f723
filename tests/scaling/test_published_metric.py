"""`scale: {intercept, slope}` and the IEA's parameter workbooks."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit

import multiverse
from multiverse.data.presets.parameter_workbooks import read_parameter_workbook
from multiverse.errors import DataError, SpecError
from multiverse.spec.schema.data import ParameterWorkbook

DIFFICULTIES = np.linspace(-1.5, 2, 15)
ITEM_NAMES = [f"MP720{index:02}" for index in range(len(DIFFICULTIES))]
ITEMS = pd.DataFrame({"item": ITEM_NAMES, "slope": 1.4, "difficulty": DIFFICULTIES})
SCALE = {"intercept": 480, "slope": 90}


def simulate_responses(mean, sd, seed):
    generator = np.random.default_rng(seed)
    ability = generator.normal(size=6000)
    ability = mean + sd * (ability - ability.mean()) / ability.std()
    probabilities = expit(1.4 * (ability[:, None] - DIFFICULTIES))
    responses = (generator.random(probabilities.shape) < probabilities) * 1
    return pd.DataFrame(responses, columns=ITEM_NAMES).assign(country="A", school=np.arange(6000) % 20)


def build_spec(table, **data):
    return {
        "data": {"responses": table, "items": ITEMS, "country": "country"} | data,
        "choices": {"dif": "fixed"},
        "scale": SCALE,
        "errors": [],
    }


def test_estimates_and_trends_are_on_the_published_metric():
    cycles = {
        "1": {"responses": simulate_responses(0.7, 0.8, 1)},
        "2": {"responses": simulate_responses(0.2, 1.2, 2).drop(columns=ITEM_NAMES[:3])},
    }
    spec = {
        "data": {"cycles": cycles, "items": ITEMS, "country": "country", "school": "school"},
        "choices": {"dif": "fixed", "trend": ["original", "marginal", "concurrent"]},
        "scale": SCALE,
    }
    results = multiverse.run(spec, workers=1, cache=False, report=False)
    estimates = results.estimates.groupby(["cycle", "statistic"], observed=True)["estimate"]
    for extreme in (estimates.min(), estimates.max()):
        np.testing.assert_allclose(extreme, [543, 72, 498, 108], atol=2.5)
    np.testing.assert_allclose(results.trends.query("statistic == 'mean'")["estimate"], -45, atol=2.5)
    assert (results.estimates[["se", "le"]] > 0.1).all(axis=None)


@pytest.mark.parametrize(
    ("intercept", "slope", "is_compared"), [(480, 90, True), (0, 90, False), (480, 1, False), (0, 1, False)]
)
def test_official_values_are_compared_only_on_their_metric(intercept, slope, is_compared):
    values = np.random.default_rng(5).normal(480, 90, (6000, 2))
    table = simulate_responses(0, 1, 5).assign(PV1=values[:, 0], PV2=values[:, 1])
    keys = {"scale": {"intercept": intercept, "slope": slope}, "official": {"plausible_values": "PV?"}}
    results = multiverse.run(build_spec(table, school="school") | keys, workers=1, report=False)
    assert results.summary["official"].notna().tolist() == [is_compared] * 2


def test_single_student_has_the_wle_of_the_published_metric():
    table = pd.DataFrame([[1] * 9 + [0] * 6], columns=ITEM_NAMES).assign(country="A")

    def compute_warm_score(ability):
        probabilities = expit(1.4 * (ability - DIFFICULTIES))
        variances = probabilities * (1 - probabilities)
        return 9 - probabilities.sum() + (variances * (1 - 2 * probabilities)).sum() / (2 * variances.sum())

    scores = multiverse.scores(build_spec(table), cache=False)
    assert scores["wle"].item() == pytest.approx(480 + 90 * brentq(compute_warm_score, -4, 4), abs=0.2)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ({"choices": {"dif": ["fixed", "ignore"]}}, "estimated under `dif: ignore`"),
        ({"bundles": "timss"}, "estimated under the bundle timss"),
        ({"scale": {"intercept": 500}}, "both `intercept` and `slope`"),
        ({"scale": SCALE | {"countries": ["A"]}}, "`intercept` and `slope` exclude"),
    ],
)
def test_invalid_scale_is_rejected(update, message):
    with pytest.raises(SpecError, match=message):
        multiverse.plan(build_spec(simulate_responses(0, 1, 3)) | update)


@pytest.fixture
def workbook_path(tmp_path):
    rows = [["Item", None, None, "Slope (ai)", None, "Location (bi)", None]]
    rows += [
        [None, f"MP01_{index:02}", name, 1.4 / 1.7, 0.1, difficulty, 0.1]
        for index, (name, difficulty) in enumerate(zip(ITEM_NAMES, DIFFICULTIES, strict=True))
    ]
    pd.DataFrame(rows).to_excel(tmp_path / "parameters.xlsx", header=False, index=False)
    return str(tmp_path / "parameters.xlsx")


def test_digital_items_need_a_mode_shift(workbook_path):
    table = simulate_responses(0.5, 1, 4).rename(columns=lambda name: name.replace("MP", "ME"))
    with pytest.raises(DataError, match="only the paper form of 15 digital item"):
        multiverse.plan(build_spec(table, items={"columns": "ME*"}, item_parameters=workbook_path))
    workbook = {"file": workbook_path, "mode_shift": 0.1}
    spec = build_spec(table, items={"columns": "ME*"}, item_parameters=workbook)
    estimates = multiverse.run(spec, workers=1, cache=False, report=False).estimates
    np.testing.assert_allclose(estimates["estimate"], [480 + 90 * 0.6, 90], atol=2.5)


def test_turkey_is_compared_with_its_plausible_values(shared):
    data = {
        "folder": str(shared / "data/official/timss2019_turkey_grade8"),
        "preset": "timss",
        "domain": "mathematics",
        "responses": "TIMSS19_bsaturb7.rda",
        "item_parameters": "T19_G8_ItemParameters_Math.xlsx",
    }
    spec = {
        "data": data,
        "choices": {"dif": "fixed"},
        "scale": {"intercept": 500, "slope": 100},
        "errors": [],
    }
    results = multiverse.run(spec, workers=1, cache=False)
    assert results.summary["official"].notna().all()
    scores = multiverse.scores(spec, cache=False)
    official_study = multiverse.plan(spec | {"scale": {}}).study
    assert np.corrcoef(scores["eap"], official_study.cycles[0].plausible_values.mean(axis=1))[0, 1] > 0.9


def test_real_workbooks_are_read(shared):
    directory = shared / "data/official"
    timss, pirls = (
        read_parameter_workbook(ParameterWorkbook(file=name), directory)
        for name in (
            "timss2019_turkey_grade8/T19_G8_ItemParameters_Math.xlsx",
            "pirls_item_tables/P21_ItemParameters_Paper.xlsx",
        )
    )
    assert len(timss) == 301
    assert timss["MP42302A"] == {"slope": 0.98665, "location": 0.31681, "step1": -0.17477, "step2": 0.17477}
    assert pirls["R11F01"] == {"slope": 1.2529, "location": -0.6021, "guessing": 0.1072}
    assert "step3" in pirls["L21M14"]

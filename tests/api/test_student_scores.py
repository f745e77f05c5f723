"""Students' scores: they reproduce the universe's estimates, and keep the file's rows."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from typer.testing import CliRunner

import multiverse
from multiverse.api import student_scores
from multiverse.cli import app
from multiverse.scaling.conditioning.student_scores import compute_posterior_quantiles
from tests.scaling.studies import edit_data

STUDY_SIZE = {
    "countries": 3,
    "students": 300,
    "schools": 10,
    "link_units": 4,
    "unique_units": 1,
    "booklets": 2,
}


@pytest.fixture(scope="module")
def simulated():
    return multiverse.simulate(**STUDY_SIZE, cycles=2, gap=0.5, covariate=0.6)


def build_spec(data, errors=(), **choices):
    return {
        "data": data,
        "choices": {name: [option] for name, option in choices.items()},
        "errors": list(errors),
    }


def compute_moments(table, values, variances=0):
    """Return the mean and SD by cycle and country, in the order of `estimates`."""
    weights = table["weight"] * table.get("fit_weight", 1)
    sums = pd.DataFrame({"0": weights, "1": weights * values, "2": weights * (values**2 + variances)})
    sums = sums.groupby([table["cycle"], table["country"]]).sum()
    means = sums["1"] / sums["0"]
    return np.c_[means, np.sqrt(sums["2"] / sums["0"] - means**2)].ravel()


@pytest.mark.parametrize(
    "choices",
    [
        {"irf": "3pl", "omitted": "fractional", "trend": "marginal", "population": "skewed"},
        {"behaviour": {"person-fit": {"method": "weights"}}, "omitted": "fractional"},
        {"dif": "separate", "linking": "haberman", "not_reached": "two-step", "dependence": "resampled"},
        {"dif": {"partial": {"cutoff": 0.05}}, "trend": "concurrent", "not_reached": "covariate"},
        {"dif": "purify", "irf": "1pl", "population": {"regression": {"covariates": ["covariate"]}}},
        {"dif": "anchored", "dependence": "unit-scores", "calibrate_on": {"countries": ["C01", "C02"]}},
    ],
)
def test_scores_reproduce_the_estimates_and_track_the_true_abilities(simulated, choices):
    spec = build_spec(simulated.data(), **choices)
    estimates = multiverse.run(spec, workers=1).estimates.sort_values(["cycle", "country", "statistic"])
    expected, table = estimates["estimate"].to_numpy(), multiverse.scores(spec, plausible_values=50)
    assert compute_moments(table, table["eap"], table["eap_sd"] ** 2) == pytest.approx(expected, abs=0.01)
    values = table.filter(like="pv")
    # 15,000 draws of posterior SD 45 leave an error of 0.4.
    assert compute_moments(table, values.mean(axis=1), values.var(axis=1, ddof=0)) == pytest.approx(
        expected, abs=1.5
    )
    assert table[["eap", "wle"]].corrwith(simulated.responses["ability"]).min() > 0.8
    assert table["wle"].mean() == pytest.approx(table["eap"].mean(), abs=6)


@pytest.mark.parametrize("choices", [{"omitted": "propensity"}, {"dependence": "testlet"}])
def test_a_second_latent_variable_is_integrated_out_and_leaves_no_wle(choices):
    simulated = multiverse.simulate(**STUDY_SIZE, gap=0.5)
    spec = build_spec(simulated.data(), not_reached="covariate", **choices) | {"by": "subgroup"}
    estimates = multiverse.run(spec, workers=1).estimates.query("subgroup == '1'")
    table = multiverse.scores(spec)[simulated.responses["subgroup"] == 1]
    expected = estimates.sort_values(["country", "statistic"])["estimate"].to_numpy()
    assert compute_moments(table, table["eap"], table["eap_sd"] ** 2) == pytest.approx(expected, abs=0.01)
    assert table["wle"].isna().all()


def test_quantiles_are_those_of_the_smooth_posterior():
    nodes, probabilities = np.linspace(-6, 6, 33), np.array([[0.01], [0.3], [0.9]]).repeat(2, axis=1)
    means, sds = np.array([0.1, -1.3]), np.array([0.35, 0.9])
    actual = compute_posterior_quantiles(norm.pdf(nodes, means[:, None], sds[:, None]), nodes, probabilities)
    assert actual == pytest.approx(norm.ppf(probabilities, means, sds), abs=3e-3)


def test_every_student_keeps_their_row_and_id(simulated):
    rows = simulated.responses.sample(frac=1, random_state=0).reset_index(drop=True)
    rows["id"] = [f"{index:05}" for index in range(len(rows))]
    rows.loc[[3, 70], "weight"] = 0
    rows.loc[5, list(simulated.items["item"])] = np.nan
    table = multiverse.scores(build_spec(edit_data(simulated, rows, student="id"), irf="2pl"))
    assert table["student"].tolist() == rows["id"].tolist()
    assert table["row"].tolist() == rows.index.tolist()
    assert table["country"].tolist() == rows["country"].tolist()
    assert table.index[table["pv1"].isna()].tolist() == [3, 70]
    assert table.index[table["wle"].isna()].tolist() == [3, 5, 70]
    assert table["eap"].corr(rows["ability"]) > 0.8


def test_draws_are_determined_by_the_seed(simulated):
    spec = build_spec(simulated.data(), irf="2pl")
    two_draws, ten_draws, reseeded = (
        multiverse.scores(spec, **settings) for settings in ({"plausible_values": 2}, {}, {"seed": 5})
    )
    pd.testing.assert_frame_equal(two_draws, ten_draws[two_draws.columns])
    assert (reseeded["pv1"] != ten_draws["pv1"]).all() and reseeded["eap"].equals(ten_draws["eap"])


def test_cached_calibrations_are_reused(simulated, monkeypatch):
    spec = build_spec(simulated.data(), ["sampling"], irf="2pl") | {"by": "subgroup"}
    spec["choices"]["irf"].append("1pl")
    universe = multiverse.run(spec, workers=1).universes.query("irf == '1pl'")["universe"].item()
    fresh = multiverse.scores(spec, universe[:6], cache=False)
    monkeypatch.delattr(student_scores, "calibrate")
    pd.testing.assert_frame_equal(multiverse.scores(spec, universe), fresh)
    assert fresh.attrs["universe"] == universe != multiverse.scores(spec).attrs["universe"]


def test_the_command_escapes_formulas_and_overwrites_only_with_force(simulated, tmp_path):
    simulated.responses.assign(id=[f"=A{row}" for row in simulated.responses.index]).to_parquet(
        tmp_path / "r.parquet"
    )
    simulated.items.to_csv(tmp_path / "items.csv", index=False)
    data = simulated.data() | {"responses": "r.parquet", "items": "items.csv", "student": "id"}
    (tmp_path / "spec.yaml").write_text(json.dumps(build_spec(data, irf="2pl")))

    def get_exit_code(name, *flags):
        arguments = ["scores", str(tmp_path / "spec.yaml"), "--out", str(tmp_path / name), *flags]
        return CliRunner().invoke(app, arguments).exit_code

    assert [get_exit_code("s.csv"), get_exit_code("s.parquet"), get_exit_code("s.csv", "--force")] == [
        0,
        0,
        0,
    ]
    assert [
        get_exit_code("r.parquet"),
        get_exit_code("s.txt"),
        get_exit_code("t.csv", "--universe", "zzz"),
    ] == [2, 2, 2]
    csv_table, parquet_table = pd.read_csv(tmp_path / "s.csv"), pd.read_parquet(tmp_path / "s.parquet")
    assert (csv_table["student"][0], parquet_table["student"][0]) == ("'=A0", "=A0")
    assert csv_table["pv10"].to_numpy() == pytest.approx(parquet_table["pv10"])

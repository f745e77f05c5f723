"""The item-weight figures, for a country that performs best on the items with the highest slopes."""

import numpy as np
import pytest

import multiverse
from tests.scaling.studies import simulate_gpcm_study


@pytest.fixture(scope="module")
def results():
    slopes, steps = np.resize([2.2, 0.6], 10), np.linspace(-1, 1, 10)[:, None]
    data = simulate_gpcm_study(slopes, steps, [0, 0, 0], [1, 1, 1], 1500)
    dif_study = simulate_gpcm_study(
        slopes, steps + np.resize([-0.25, 0.9], (10, 1)), [0, 0, 0], [1, 1, 1], 1500
    )
    data["responses"].loc[lambda table: table["country"] == "C1"] = dif_study["responses"]
    choices = {"irf": ["2pl", "1pl"], "dif": ["ignore", "anchored"]}
    return multiverse.run({"data": data, "choices": choices, "errors": []}, workers=1, cache=False)


def test_the_table_has_each_models_weights(results, open_report):
    report = open_report(results)
    report.set_controls(country="C1")
    table = report.download_csv("item-weights")
    reference = results.calibrations.set_index("universe").loc[results.manifest["reference"], "calibration"]
    items = results.items[(results.items["calibration"] == reference) & (results.items["country"] == "C1")]
    assert table["2pl"].tolist() == pytest.approx(items["slope"].tolist(), abs=1e-5)
    assert table["1pl"].tolist() == pytest.approx([1] * 10)


def test_chart_explains_direction_of_mean_shift(results, open_report):
    report = open_report(results)
    report.set_controls(country="C1")
    means = results.estimates.query("country == 'C1' and statistic == 'mean' and dif == 'ignore'")
    shift = means.set_index("irf")["estimate"].pipe(lambda by_irf: by_irf["1pl"] - by_irf["2pl"])
    assert shift < -3
    assert f"{-shift:.1f}" in report.get_note("weight-changes")
    (scatter,) = report.get_traces("weight-changes")
    assert (np.multiply(scatter["x"], scatter["y"]) < 0).all()

"""Estimates on real data against other programs' output, within the tolerances stated with that output."""

import pandas as pd
import pytest

from tests.scaling.studies import run_spec

PISA = {"example": "pisa2006_reading"}


def _join_estimates(reference, estimates, keys):
    joined = reference.merge(estimates.astype(dict.fromkeys(keys, str)), on=keys, suffixes=("_reference", ""))
    assert len(joined) == len(reference) > 0
    return joined.assign(absolute_error=(joined["estimate"] - joined["estimate_reference"]).abs())


@pytest.fixture(scope="module")
def pisa_reference(shared):
    return pd.read_csv(shared / "reference" / "pisa2006_reading.csv").fillna({"linking": ""})


@pytest.fixture(scope="module")
def icils_estimates(shared):
    data = {
        "cycles": {
            year: {"responses": str(shared / "data" / f"icils{year}.parquet")} for year in ("2013", "2023")
        },
        "items": str(shared / "data" / "icils_items.csv"),
        "country": "CNTRY",
        "weight": "TOTWGTS",
        "codes": {"omitted": [9], "not_reached": [7], "not_administered": [8]},
    }
    choices = {"irf": ["1pl", "2pl"], "omitted": ["wrong", "ignored"], "linking": "mean-mean"}
    return run_spec(data, choices).estimates


def _compute_pisa_errors(reference, choices):
    reference = reference[(reference[list(choices)] == pd.Series(choices)).all(axis=1)]
    return _join_estimates(reference, run_spec(PISA, choices).estimates, ["country", "statistic"])[
        "absolute_error"
    ]


# The references for `separate` pass through 26 fits and an iterated link, and so are less exact.
@pytest.mark.parametrize(
    ("choices", "tolerance"),
    [
        ({"irf": "1pl", "dif": "ignore"}, 0.1),
        ({"irf": "2pl", "dif": "ignore"}, 0.1),
        ({"irf": "2pl", "dif": "separate", "linking": "haberman"}, 0.3),
        ({"irf": "2pl", "dif": "separate", "linking": "haebara"}, 0.3),
    ],
    ids=str,
)
def test_pisa_means_and_sds(pisa_reference, choices, tolerance):
    assert _compute_pisa_errors(pisa_reference, choices).max() < tolerance


def test_pisa_sampling_errors(pisa_reference):
    reference = pisa_reference.dropna(subset="se")
    estimates = run_spec(PISA, {"irf": "2pl", "dif": "ignore"}, errors=["sampling"]).estimates
    joined = _join_estimates(reference, estimates, ["irf", "dif", "country", "statistic"])
    relative_errors = (joined["se"] / joined["se_reference"] - 1).abs()
    assert (relative_errors < 0.03).all()  # one Newton step approximates each of 80 refits


def test_icils_means_and_sds(shared, icils_estimates):
    reference = pd.read_csv(shared / "reference" / "icils.csv", dtype={"cycle": str})
    joined = _join_estimates(reference, icils_estimates, ["irf", "omitted", "cycle", "country", "statistic"])
    assert joined["absolute_error"].max() < 0.3  # the reference program itself is within 0.15 of mirt


@pytest.mark.parametrize("cycle", ["2013", "2023"])
def test_icils_follows_the_official_means(shared, icils_estimates, cycle):
    official = pd.read_csv(shared / "reference" / "icils_official.csv", dtype={"cycle": str})
    official = official[official["cycle"] == cycle].set_index("country")["mean"]
    estimated_means = icils_estimates.query(
        "irf == '1pl' and omitted == 'wrong' and statistic == 'mean' and cycle == @cycle"
    )
    estimated_means = estimated_means.astype({"country": str}).set_index("country")["estimate"]
    assert set(estimated_means.index) == set(official.index)
    assert estimated_means.corr(official) >= 0.9985  # stated as 0.999, to three decimal places

"""Weighted three-group fits against the output of mirt that tests/peers/item_models.R stored."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.scaling.studies import run_spec

PEERS = Path(__file__).parents[2] / "peers"


@pytest.mark.parametrize("irf", ["1pl", "2pl", "3pl"])
def test_groups_items_and_likelihood(irf):
    files = {"responses": str(PEERS / "responses.csv"), "items": str(PEERS / "items.csv")}
    results = run_spec(files | {"country": "country", "weight": "weight"}, {"irf": irf})
    groups, items = (
        pd.read_csv(PEERS / f"mirt_{name}.csv", index_col="irf").loc[irf] for name in ("groups", "items")
    )

    estimates = results.estimates.pivot(index="country", columns="statistic", values="estimate")
    # The programs use different nodes, and mirt's EM stops a little short. Sampling errors are 5 points.
    assert_allclose(estimates[["mean", "sd"]], groups[["mean", "sd"]], atol=0.02)
    columns = ["slope", "step_1", "step_2", "step_3", "guessing"]
    assert_allclose(results.items.groupby("item")[columns].first(), items[columns], atol=1e-3)
    assert results.calibrations["log_likelihood"].item() == pytest.approx(
        groups["log_likelihood"].iloc[0], rel=1e-6
    )

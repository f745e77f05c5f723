"""JK1, and replication methods that differ by country, against the textbook variances of a total."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard

from multiverse.spec.requests import EstimationRequest
from tests.data.study_factory import get_load_error, load_responses, make_students

BY_COUNTRY = {
    "method": "by-country",
    "columns": "rw*",
    "method_column": "method",
    "factor_column": "fay",
    "count_column": "count",
}
GROUP = np.arange(48) % 8
PAIR, SIGN = GROUP // 2, 2 * (GROUP % 2) - 1


def make_country(method):
    """Return one country with 8 groups in 4 pairs and 8 replicate columns, and its total's variance."""
    frame = make_students([method], group_size=48, seed=sum(method.encode()))
    totals = np.bincount(GROUP, frame["weight"] * frame["I1"])
    factors = np.full((48, 8), np.nan)
    variance, fay_factor = np.sum((totals[::2] - totals[1::2]) ** 2), 0.3 if method == "FAY" else 0
    if method == "JK1":
        factors, variance = (GROUP[:, None] != np.arange(8)) * 8 / 7, 8 * totals.var(ddof=1)
    elif method == "JK2":
        factors[:, :4] = 1 + (PAIR[:, None] == np.arange(4)) * SIGN[:, None]
    else:
        factors = 1 + (1 - fay_factor) * hadamard(8)[PAIR + 1] * SIGN[:, None]
    weights = {f"rw{index}": frame["weight"] * column for index, column in enumerate(factors.T)}
    count = 4 if method == "JK2" else 8
    return frame.assign(method=method, fay=fay_factor, count=count, group=GROUP, **weights), variance


def compute_total_variances(frame, replicates):
    study = load_responses(frame, EstimationRequest(), replicates=replicates)
    cycle, design = study.cycles[0], study.cycles[0].replicates
    assert not any("Replicate" in notice.text for notice in study.notices)
    values = cycle.weights * cycle.responses[0]
    return design, {
        name: design.multiplier * np.sum(((values * (cycle.country == index)) @ (design.factors - 1.0)) ** 2)
        for index, name in enumerate(cycle.countries)
    }


@pytest.mark.parametrize("keys", [{"columns": "rw*"}, {"zone": "group"}])
def test_jk1_gives_the_with_replacement_variance(keys):
    frame, expected = make_country("JK1")
    design, variances = compute_total_variances(frame, {"method": "jk1"} | keys)
    assert (design.multiplier, design.degrees_of_freedom) == (7 / 8, 7)
    assert variances["JK1"] == pytest.approx(expected, rel=1e-5)


def test_jk1_zones_may_differ_in_number_by_country():
    frame = make_students().assign(group=[*np.arange(20) % 5, *np.arange(20) % 3])
    totals = (frame["weight"] * frame["I1"]).groupby([frame["country"], frame["group"]]).sum()
    expected = totals.groupby("country").agg(lambda values: len(values) * values.var())
    _, variances = compute_total_variances(frame, {"method": "jk1", "zone": "group"})
    assert variances == pytest.approx(expected.to_dict(), rel=1e-5)


def test_each_country_gets_the_variance_of_its_own_method():
    countries = {method: make_country(method) for method in ("JK1", "JK2", "BRR", "FAY")}
    design, variances = compute_total_variances(
        pd.concat(frame for frame, _ in countries.values()), BY_COUNTRY
    )
    assert design.method == "by-country"
    assert design.factors.min() >= 0
    assert variances == pytest.approx({name: variance for name, (_, variance) in countries.items()}, rel=1e-4)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"method": "SRS"}, "'method' is 'srs' for FAY, not JK1"),
        ({"method": ["FAY", "JK1"] * 24}, "'method' varies within FAY"),
        ({"count": 9}, "'count' is '9' for FAY, but must be from 2 to 8"),
        ({"fay": 1}, "'fay' is '1' for FAY"),
    ],
)
def test_invalid_design_columns_are_rejected(columns, message):
    frame = make_country("FAY")[0].assign(**columns)
    assert message in get_load_error(frame, EstimationRequest(), replicates=BY_COUNTRY)

"""Weighted quantile groups."""

import numpy as np
import pytest

import multiverse
from multiverse.data.survey.quantile_groups import assign_quantile_groups
from tests.scaling.studies import edit_data

BY_QUARTILE = {"column": "covariate", "quantiles": 4}


@pytest.fixture(scope="module")
def simulated():
    sizes = {"students": 1500, "link_units": 4, "unique_units": 0, "items_per_unit": 3, "booklets": 1}
    return multiverse.simulate(countries=2, cycles=2, covariate=0.6, **sizes)


def test_groups_follow_the_weights_and_keep_ties_together():
    assert assign_quantile_groups(np.array([4.0, 1, 2, 3]), np.array([3.0, 1, 1, 1]), 2).tolist() == [
        1,
        0,
        0,
        0,
    ]
    assert assign_quantile_groups(np.array([1.0, 2, 2, 2, 3]), np.full(5, 0.1), 2).tolist() == [0, 1, 1, 1, 1]


def test_quartiles_have_equal_weight_in_each_group_and_recover_the_true_gap(simulated):
    rows = simulated.responses.copy()
    rows["covariate"] += 3 * rows.groupby(["cycle", "country"]).ngroup()
    rows.loc[::50, "covariate"] = np.nan
    plan = multiverse.plan({"data": edit_data(simulated, rows), "by": BY_QUARTILE, "errors": []})
    for cycle in plan.study.cycles:
        codes = cycle.background[str(plan.spec.request.subgroup_column)].codes
        assert np.array_equal(codes < 0, np.isnan(cycle.background["covariate"].numbers))
        for country in range(2):
            is_member = (cycle.country == country) & (codes >= 0)
            totals = np.bincount(codes[is_member], cycle.weights[is_member])
            assert totals / totals.sum() == pytest.approx(0.25, abs=0.003)
    estimates = multiverse.run(plan, workers=1).estimates
    gaps = estimates.query("statistic == 'mean' and subgroup == 'Q4 - Q1'")["estimate"]
    # The outer quartiles of a standard normal variable have the means ±1.271. The standard error is about 4.
    assert gaps.mean() == pytest.approx(2 * 1.271 * 0.6 * simulated.groups["sd"].mean(), abs=10)


def test_levels_select_and_name_quantile_groups(simulated):
    by = BY_QUARTILE | {"levels": {"Q4": "top", "Q1": "bottom"}}
    request = multiverse.plan({"data": simulated.data(), "by": by, "errors": []}).spec.request
    assert {statistic.subgroup_label for statistic in request.statistics} == {
        "all",
        "top",
        "bottom",
        "top - bottom",
    }


@pytest.mark.parametrize(
    ("values", "message"), [(["a", "b"], "needs numbers"), ([0, 1], "too few distinct values")]
)
def test_an_unsuitable_column_is_reported(simulated, values, message):
    rows = simulated.responses.assign(covariate=np.resize(values, len(simulated.responses)))
    with pytest.raises(multiverse.DataError, match=message):
        multiverse.plan({"data": edit_data(simulated, rows), "by": BY_QUARTILE, "errors": []})


def test_a_country_without_values_has_no_subgroups_and_ties_get_a_notice(simulated):
    rows = simulated.responses.copy()
    rows["covariate"] = rows["covariate"].clip(lower=-0.25).where(rows["country"] == "C01")
    spec = {"data": edit_data(simulated, rows), "by": BY_QUARTILE, "errors": []}
    results = multiverse.run(spec, workers=1)
    estimates = results.estimates.dropna(subset="estimate")
    assert set(estimates.query("country == 'C02'")["subgroup"]) == {"all"}
    assert "Q4 - Q1" in set(estimates.query("country == 'C01'")["subgroup"])
    assert any("off its equal share in C01" in notice.text for notice in multiverse.plan(spec).notices)
    assert multiverse.scores(spec)["pv1"].notna().all()

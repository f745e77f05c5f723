"""Queries, reweighting and copies of stored results."""

import gc
from tempfile import TemporaryDirectory

import pytest
from pandas.testing import assert_frame_equal

from multiverse import load
from multiverse.errors import ResultsError
from multiverse.inference.ensemble.weighted_tables import WEIGHTED_TABLES
from multiverse.results.store import StoredResults
from tests.results.synthetic import (
    CHOICES,
    filter_rows,
    get_inactive_choices,
    get_single_row,
    make_grid,
    write_results,
)

NESTED_CHOICES = CHOICES | {"dif": ["ignore", "partial(1)", "partial(2)", "separate"]}
CLAIMS = ["FIN above CAN", "DEU fell"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return write_results(
        tmp_path_factory.mktemp("results"), make_grid(NESTED_CHOICES, get_inactive_choices), claims=CLAIMS
    )


def test_reweighting_equals_run_under_same_scheme(results, tmp_path):
    expected = write_results(
        tmp_path / "run", make_grid(NESTED_CHOICES, get_inactive_choices), claims=CLAIMS, weighting="bic"
    )
    reweighted = results.reweight("bic")
    saved = reweighted.save(tmp_path / "saved")
    for name in WEIGHTED_TABLES:
        assert_frame_equal(reweighted.table(name), expected.table(name))
        assert_frame_equal(saved.table(name), expected.table(name))
    assert (saved.weighting, load(results.folder).weighting) == ("bic", "equal")
    assert not results.summary["estimate"].equals(expected.summary["estimate"])
    bic_rows = filter_rows(results.scheme_summary, scheme="bic").dropna(subset="cycle")
    assert bic_rows["te"].tolist() == pytest.approx(expected.summary["te"].tolist())


def test_weights_by_option_name_equal_weights_by_label(results, tmp_path):
    declared = {"dif": {"partial(1)": 3, "partial(2)": 0}, "linking": {"haberman": 2}}
    expected = write_results(
        tmp_path, make_grid(NESTED_CHOICES, get_inactive_choices, declared=declared), weighting="declared"
    )
    reweighted = results.reweight({"dif": {"partial": 3, "partial(2)": 0}, "linking": {"haberman": 2}})
    for name in ("universes", "summary", "sensitivity"):
        assert_frame_equal(reweighted.table(name), expected.table(name))


@pytest.mark.parametrize(
    ("weighting", "expected_message"),
    [
        ("aicc", "Did you mean 'aic'"),
        ("stacking", "held-out"),
        ({"irt": {"1pl": 2}}, "Did you mean 'irf'"),
        ({"irf": {"3pl": 2}}, "no option '3pl'"),
        ({"irf": {"1pl": -1}}, "0 or more"),
        ({"irf": {"1pl": 0, "2pl": 0}}, "weight 0"),
        ({"irf": 2}, "must map"),
    ],
)
def test_invalid_weights_are_rejected(results, weighting, expected_message):
    with pytest.raises(ResultsError, match=expected_message):
        results.reweight(weighting)


def test_difference_of_groups_and_of_trends(results):
    def compute_differences(table, **keys):
        return (
            filter_rows(table, country="FIN", **keys)["estimate"].to_numpy()
            - filter_rows(table, country="CAN", **keys)["estimate"]
        ).tolist()

    assert results.difference("FIN", "CAN")["estimate"].tolist() == compute_differences(
        results.estimates, cycle="2023", statistic="mean"
    )
    assert results.difference("FIN", "CAN", 2013, "sd")["estimate"].tolist() == compute_differences(
        results.estimates, cycle="2013", statistic="sd"
    )
    trends = results.difference("FIN", "CAN", from_cycle=2013, to_cycle=2023)
    assert trends["estimate"].tolist() == compute_differences(results.trends, statistic="mean")
    with pytest.raises(ResultsError, match="Did you mean 'FIN'"):
        results.difference("fin", "CAN")


def test_claim_shares_equal_table_shares(results):
    pair_row = get_single_row(results.pairs, country="FIN", other="CAN", cycle="2023", statistic="mean")
    trend_row = get_single_row(results.trend_summary, country="DEU", statistic="mean")
    assert results.claims["share"].tolist() == pytest.approx([pair_row.share_above, trend_row.share_falling])
    assert results.claim("FIN significantly above CAN").share == pytest.approx(
        pair_row.share_significantly_above
    )


def test_modifying_table_does_not_modify_results(results):
    table = results.universes
    table.loc[:, "weight"] = 0.0
    assert results.universes["weight"].sum() == pytest.approx(1)


def test_reweighted_subclass_keeps_temporary_directory_alive(results, tmp_path):
    class WithFigures(StoredResults):
        pass

    temporary_directory = TemporaryDirectory(dir=tmp_path)
    directory = results.save(temporary_directory.name).folder
    reweighted = WithFigures(directory, keep_alive=temporary_directory).reweight("aic")
    del temporary_directory
    gc.collect()
    assert isinstance(reweighted.save(tmp_path / "copy"), WithFigures)
    reweighted.keep_alive.cleanup()
    assert_frame_equal(load(tmp_path / "copy").estimates, results.estimates)


def test_select_equals_filtering_full_table(results):
    expected = results.estimates.query("cycle == '2023' and country in ['FIN', 'CAN']").reset_index(drop=True)
    assert_frame_equal(results.select("estimates", cycle=2023, country=["FIN", "CAN"]), expected)
    assert_frame_equal(results.select("trends", ["se"]), results.trends[["se"]])
    assert_frame_equal(results.select("trends", "se"), results.trends[["se"]])
    assert len(results.select("effects", cycle=None)) == results.effects["cycle"].isna().sum() > 0
    assert results.select("estimates", country=[]).empty
    reweighted = results.reweight("bic")
    assert_frame_equal(reweighted.select("summary"), reweighted.summary)
    with pytest.raises(ResultsError, match=r"no column 'contry'.*country"):
        results.select("estimates", contry="FIN")
    with pytest.raises(ResultsError, match="'rank' has type int64"):
        results.select("estimates", rank="first")

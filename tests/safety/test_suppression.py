"""A small subgroup is empty in its own country and cycle, and every other result stays as it is."""

import io

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import multiverse
from multiverse.errors import ResultsError
from multiverse.report.figures.catalog import FIGURES, make_figure
from multiverse.report.terminal.summary import render_summary
from tests.safety.subgroup_study import make_students, make_subgroup_spec
from tests.safety.tiny_study import ITEM_NAMES

# In cycle 1, A has no 'rare' student. In cycle 2, B has two, so its 'y' is suppressed as well.
RARE_SIZES = {("A", 1): 0, ("B", 2): 2}
SUPPRESSED_LABELS = {("A", "1"): {"rare", "rare - x"}, ("B", "2"): {"rare", "rare - x", "y", "y - x"}}
CLAIMS = ["B above C among rare", "C below D among rare", "rare above x in B", "A rose among rare"]


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("suppressed")


@pytest.fixture(scope="module")
def results(output_directory):
    spec = make_subgroup_spec(make_students(RARE_SIZES), claims=CLAIMS, errors=["corrected-linking"])
    return multiverse.run(spec, out=output_directory, report=False)


def find_suppressed_rows(table, country_column="country"):
    periods = table[table.columns.intersection(["cycle", "from_cycle", "to_cycle"])].astype(object)
    mask = pd.Series(False, table.index)
    for (country, cycle), labels in SUPPRESSED_LABELS.items():
        is_in_group = (table[country_column] == country) & (periods == cycle).any(axis="columns")
        mask |= is_in_group & table["subgroup"].isin(labels)
    return mask


def list_suppressed_subgroups(kinds, **data_keys):
    """Plan a study whose country A has `kinds[name]` students of each subgroup; None is no subgroup."""
    students = make_students({}, cycles=[1])
    is_in_a = students["country"] == "A"
    values = [name for name, size in kinds.items() for _ in range(size)]
    students.loc[is_in_a, "kind"] = values + ["x"] * (is_in_a.sum() - len(values))
    layout = multiverse.plan(make_subgroup_spec(students, data_keys, errors=[])).layout
    assert {country for country, _, _ in layout.suppressed_subgroups} <= {"A"}
    return {name for _, _, name in layout.suppressed_subgroups}


@pytest.mark.parametrize(
    ("kinds", "data_keys", "expected"),
    [
        ({"rare": 10, "y": 30}, {}, set()),
        ({"rare": 9, "y": 30}, {}, {"rare", "y"}),
        ({"rare": 9, "y": 100}, {}, {"rare", "x"}),
        ({"rare": 9, "y": 30, None: 1}, {}, {"rare"}),
        ({"rare": 5, "y": 5}, {}, {"rare", "y"}),
        ({"rare": 4, "y": 5}, {}, {"rare", "y", "x"}),
        ({"rare": 0, "y": 30, None: 3}, {}, {"rare"}),
        ({"rare": 2, "y": 30}, {"min_group_size": 1}, set()),
        ({"rare": 1, "y": 30, None: 1}, {"min_group_size": 1}, {"rare"}),
        ({"rare": 19, "y": 30}, {"min_group_size": 20}, {"rare", "y"}),
    ],
)
def test_subtraction_leaves_at_least_the_limit(kinds, data_keys, expected):
    assert list_suppressed_subgroups(kinds, **data_keys) == expected


def test_students_without_responses_do_not_fill_a_subgroup():
    students = make_students({("A", 1): 12}, cycles=[1])
    students.loc[:9, ITEM_NAMES] = 7
    spec = make_subgroup_spec(students, {"codes": {"not_administered": [7]}}, errors=[])
    assert ("A", "1", "rare") in multiverse.plan(spec).layout.suppressed_subgroups


def test_every_table_is_empty_exactly_in_the_suppressed_rows(results):
    assert results.failed.empty
    checked_names = set()
    for name in results.tables:
        table = results.table(name)
        if "subgroup" not in table:
            continue
        is_suppressed = find_suppressed_rows(table)
        if "other" in table:
            is_suppressed |= find_suppressed_rows(table, "other")
        values = table.select_dtypes("number")
        assert values[is_suppressed].isna().all(axis=None), name
        for column in values.columns.intersection(["estimate", "se", "le", "rank", "share", "share_above"]):
            assert name == "official" or values.loc[~is_suppressed, column].notna().all(), (name, column)
        checked_names.add(name)
    assert checked_names >= {"estimates", "trends", "summary", "ranks", "pairs", "influence", "official"}
    for table in (results.summary, results.trend_summary):
        assert table["suppressed"].equals(find_suppressed_rows(table))
        assert table["official"].isna().equals(table["suppressed"])
    assert not results.notices["notice"].str.contains(r"unknown|\(2\)|lower bound in").any()


def test_stored_arrays_are_empty_exactly_in_the_mask(results, output_directory):
    is_suppressed = multiverse.load(output_directory).layout.is_suppressed
    assert is_suppressed.sum() == 2 * (2 + 4 + 2 + 4)
    assert (np.isnan(np.load(output_directory / "deviations/estimates.npy")) == is_suppressed).all()
    assert (np.isnan(np.load(output_directory / "deviations/00000.npy")) == is_suppressed[..., None]).all()


def test_other_countries_are_ranked_among_themselves(results):
    selection = {"cycle": "2", "statistic": "mean", "subgroup": "rare"}
    summary = results.select("summary", **selection).dropna(subset="estimate")
    assert summary.sort_values("estimate", ascending=False)["rank"].tolist() == [1, 2, 3]
    shares = results.select("ranks", **selection).groupby("rank")[["share", "share_with_errors"]].sum()
    assert shares.index.tolist() == [1, 2, 3]
    np.testing.assert_allclose(shares, 1)


def test_tiny_subgroup_does_not_move_other_countries(results):
    students = make_students({("A", 1): 0})
    expected = multiverse.run(make_subgroup_spec(students, errors=["corrected-linking"])).estimates
    is_compared = (expected["country"] != "B") & ~find_suppressed_rows(expected)
    columns = ["estimate", "se", "le"]
    np.testing.assert_allclose(
        results.estimates.loc[is_compared, columns], expected.loc[is_compared, columns]
    )


def test_claim_is_suppressed_and_does_not_fail(results):
    claims = results.claims
    assert claims["suppressed"].tolist() == [True, False, True, True]
    assert (
        claims.loc[claims["suppressed"], ["share", "holds_in_reference", "fewest_changes"]]
        .isna()
        .all(axis=None)
    )
    assert "suppressed" in str(results.claim(CLAIMS[0]))
    assert not results.claim("B above C in 1 among rare").suppressed


def test_terminal_and_figures_name_the_suppressed_country(results):
    console = Console(file=io.StringIO(), width=500)
    for subgroup in ("all", "rare"):
        console.print(render_summary(results, subgroup=subgroup))
    text = console.file.getvalue()
    assert "suppressed for B," in text and "suppressed for A and B," in text and "nan" not in text.split()
    for name in FIGURES.keys() - {"curve"}:
        figure_texts = " ".join(text.get_text() for text in make_figure(results, name, subgroup="rare").texts)
        assert "suppressed" in figure_texts, name
    with pytest.raises(ResultsError, match="suppressed for B"):
        make_figure(results, "curve", country="B", subgroup="rare")


def test_trend_is_not_chained_through_a_suppressed_subgroup():
    students = make_students({("A", 2): 0}, cycles=[1, 2, 3])
    later_items = [f"{name}b" for name in ITEM_NAMES]
    noise = np.random.default_rng(2).logistic(size=(len(students), len(ITEM_NAMES)))
    students[later_items] = ((students[["pv1"]].to_numpy() - 500) / 60 + noise > 0).astype(int)
    students.loc[students["cycle"] == 1, later_items] = 7
    students.loc[students["cycle"] == 3, ITEM_NAMES] = 7
    keys = {"errors": [], "choices": {"trend": ["marginal"]}}
    results = multiverse.run(make_subgroup_spec(students, {"codes": {"not_administered": [7]}}, **keys))
    selection = {"country": "A", "statistic": "mean", "subgroup": "rare"}
    first, second, third = results.select("estimates", **selection)["estimate"]
    (trend,) = results.select("trends", from_cycle="1", to_cycle="3", **selection)["estimate"]
    assert np.isnan(second) and trend == pytest.approx(third - first)

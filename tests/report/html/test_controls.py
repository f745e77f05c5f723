"""Values that the page displays and recomputes, compared with Python's for the same options and weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from multiverse.inference.ensemble.weights import compute_criterion_weights
from multiverse.report.page import write_report
from tests.report.browser import ReportPage
from tests.results.synthetic import filter_rows

QUANTIZATION_TOLERANCE = 1e-3
"""Half a 16-bit quantization step, for a range of up to 130 points."""
ZERO_WEIGHTS = {"dif": {"partial(cutoff=0.08)": 0}, "linking": {"mean-mean": 0}}
DISABLED_LABELS = ("partial(cutoff=0.08)", "mean-mean")
LATEST_CYCLE = {"cycle": "2023", "statistic": "mean"}
LONGEST_TREND = {"from_cycle": "2013", "to_cycle": "2023", "statistic": "mean"}


@pytest.fixture(scope="module")
def shared_report(chromium, results, tmp_path_factory):
    report = ReportPage(chromium, write_report(results, tmp_path_factory.mktemp("page") / "report.html"))
    yield report
    report.page.close()


@pytest.fixture
def report(shared_report):
    """Provide the shared page, which is slow to open, and reset its controls after each test."""
    yield shared_report
    if shared_report.page.is_visible("#reset"):
        shared_report.reset_controls()
    shared_report.set_controls(**LATEST_CYCLE, trend="0", subject="level", ranks="choices", pairs="sign")
    assert shared_report.problems == []


def assert_columns_close(actual, expected, columns, keys="country", atol=1e-12):
    actual, expected = (
        table.set_index(keys).sort_index()[columns].astype(float) for table in (actual, expected)
    )
    assert len(actual) and actual.index.equals(expected.index)
    assert_allclose(actual, expected, rtol=0, atol=atol)


def select_enabled(table):
    return table[(table["dif"] != "partial(cutoff=0.08)") & (table["linking"] != "mean-mean")]


@pytest.mark.parametrize(("statistic", "cycle"), [("mean", "2023"), ("sd", "2013")])
def test_league_table_matches_summary(report, results, statistic, cycle):
    report.set_controls(statistic=statistic, cycle=cycle)
    summary = filter_rows(results.summary, statistic=statistic, cycle=cycle).sort_values("rank")
    assert report.get_column("league", "country") == summary["country"].tolist()
    for key in ("estimate", "reference", "se", "le", "me", "te"):
        assert report.get_column("league", key) == [f"{value:.1f}" for value in summary[key]]
    assert_columns_close(
        report.download_csv("league"), summary, ["estimate", "se", "lower", "rank", "rank_best", "rank_worst"]
    )


def test_error_bars_are_to_scale_and_do_not_overlap(report, results):
    row = filter_rows(results.summary, **LATEST_CYCLE, rank=1).iloc[0]
    boxes = {
        kind: report.page.locator(f"#league tbody i.{kind}").first.bounding_box()
        for kind in ("range", "sampling", "linking", "model")
    }
    pixels_per_point = boxes.pop("range")["width"] / (row["maximum"] - row["minimum"])
    assert_allclose(
        [box["width"] for box in boxes.values()],
        list(2 * pixels_per_point * row[["se", "le", "me"]]),
        atol=0.2,
    )
    sampling, linking, model = boxes.values()
    assert sampling["y"] + sampling["height"] < linking["y"] < model["y"] - linking["height"]


@pytest.mark.parametrize("scheme", ["declared", "bic"])
def test_selected_scheme_matches_reweighted_results(report, results, scheme):
    report.set_controls(scheme=scheme)
    expected = results.reweight(scheme)
    columns = ["estimate", "se", "le", "me", "te", "rank", "rank_best", "rank_worst"]
    assert_columns_close(
        report.download_csv("league"), filter_rows(expected.summary, **LATEST_CYCLE), columns
    )
    assert_columns_close(
        report.download_csv("changes"),
        filter_rows(expected.trend_summary, **LONGEST_TREND),
        ["estimate", "le", "share_rising"],
    )
    shares = filter_rows(expected.sensitivity, **LATEST_CYCLE).pivot(
        index="country", columns="choice", values="share"
    )
    assert_columns_close(report.download_csv("shares"), shares.reset_index(), list(results.levels), atol=1e-4)
    assert "lower" not in report.download_csv("league")


def test_disabled_options_match_zero_weights(report, results):
    report.disable_options(*DISABLED_LABELS)
    expected, league = results.reweight(ZERO_WEIGHTS), report.download_csv("league")
    assert_columns_close(
        league,
        filter_rows(expected.summary, **LATEST_CYCLE),
        ["estimate", "me", "rank"],
        atol=QUANTIZATION_TOLERANCE,
    )
    ranges = filter_rows(select_enabled(results.estimates), **LATEST_CYCLE).groupby("country", as_index=False)
    ranges = ranges.agg(
        minimum=("estimate", "min"),
        maximum=("estimate", "max"),
        rank_best=("rank", "min"),
        rank_worst=("rank", "max"),
    )
    assert_columns_close(
        league, ranges, ["minimum", "maximum", "rank_best", "rank_worst"], atol=QUANTIZATION_TOLERANCE
    )
    columns = ["estimate", "me", "share_rising", "share_falling"]
    assert_columns_close(
        report.download_csv("changes"),
        filter_rows(expected.trend_summary, **LONGEST_TREND),
        columns,
        atol=QUANTIZATION_TOLERANCE,
    )
    ranks = filter_rows(expected.ranks, **LATEST_CYCLE).query("share > 0")
    assert_columns_close(
        report.download_csv("rank-shares").query("share > 0"), ranks, ["share"], ["country", "rank"]
    )
    assert_columns_close(
        report.download_csv("pairs"),
        filter_rows(expected.pairs, **LATEST_CYCLE),
        ["share_above", "share_below"],
        ["country", "other"],
    )
    report.set_controls(subject="trend")
    shares = filter_rows(expected.sensitivity, **LONGEST_TREND).pivot(
        index="country", columns="choice", values="share"
    )
    assert_columns_close(report.download_csv("shares"), shares.reset_index(), list(results.levels), atol=1e-4)
    assert set(report.get_column("shares", "choice 2")) == {"untested"}
    assert report.page.text_content("#status").startswith(
        f"{len(select_enabled(results.universes))} of 18 universes."
    )


def test_fit_weights_are_recomputed_over_enabled_options(report, results):
    report.set_controls(scheme="aic")
    report.disable_options(*DISABLED_LABELS)
    base = results.reweight(ZERO_WEIGHTS | {"irf": {"2pl": 3}}).universes
    weights = pd.Series(compute_criterion_weights(base["weight"].to_numpy(), base, "aic"), base["universe"])
    values = filter_rows(results.estimates, **LATEST_CYCLE).pivot(
        index="country", columns="universe", values="estimate"
    )
    assert_columns_close(
        report.download_csv("league"),
        (values @ weights).rename("estimate").reset_index(),
        ["estimate"],
        atol=QUANTIZATION_TOLERANCE,
    )


def test_errors_are_hidden_while_options_are_disabled(report):
    before = report.get_column("league", "se")
    report.set_controls(ranks="errors", pairs="significant")
    report.disable_options("1pl")
    for figure_id in ("league", "changes"):
        assert {"se", "le", "te", "lower", "share_significantly_rising"}.isdisjoint(
            report.download_csv(figure_id)
        )
        assert not report.page.locator(f"#{figure_id} table :is(.sampling, .linking)").count()
        assert "hidden" in report.get_note(figure_id)
    for figure_id in ("errors", "rank-shares", "pairs"):
        assert report.page.is_hidden(f"#{figure_id} .chart") and report.page.is_hidden(
            f"#{figure_id} .download"
        )
    assert not any(trace.get("fill") for trace in report.get_traces("curve"))
    assert report.page.is_visible("#findings .changed-only")
    report.reset_controls()
    assert len(before) == 6 and report.get_column("league", "se") == before
    assert any(trace.get("fill") for trace in report.get_traces("curve"))


def test_disabling_all_options_of_a_choice_clears_figures(report):
    report.disable_options("1pl", "2pl")
    assert report.get_column("league", "estimate") == [] and report.page.is_hidden("#curve .chart")
    assert "No universe" in report.get_note("league")


def test_heatmaps_match_stored_shares(report, results):
    order = filter_rows(results.summary, **LATEST_CYCLE).sort_values("rank")["country"]
    ranks = filter_rows(results.ranks, **LATEST_CYCLE)
    for view, column in (("choices", "share"), ("errors", "share_with_errors")):
        report.set_controls(ranks=view)
        expected = ranks.pivot(index="country", columns="rank", values=column).loc[order].fillna(0)
        assert_allclose(
            np.nan_to_num(np.array(report.get_traces("rank-shares")[0]["z"], float)), expected, atol=1e-7
        )
    pairs = filter_rows(results.pairs, **LATEST_CYCLE)
    for view, infix in (("sign", ""), ("significant", "significantly_")):
        report.set_controls(pairs=view)
        net_share = pairs.assign(net_share=pairs[f"share_{infix}above"] - pairs[f"share_{infix}below"])
        net_share = net_share.pivot(index="country", columns="other", values="net_share").loc[order, order]
        expected = net_share.where(net_share.abs() == 1, net_share / 2)
        assert_allclose(np.array(report.get_traces("pairs")[0]["z"], float), expected, atol=1e-7)


def test_trend_figures_match_selected_cycles(report, results):
    report.set_controls(trend="2")
    keys = {"from_cycle": "2013", "to_cycle": "2018", "statistic": "mean"}
    expected, actual = filter_rows(results.trend_summary, **keys), report.download_csv("changes")
    assert_columns_close(actual, expected, ["estimate", "se", "share_rising", "share_significantly_rising"])
    directions = np.select([expected["minimum"] > 0, expected["maximum"] < 0], ["rose", "fell"], "depends")
    assert actual.sort_values("country")["direction"].tolist() == directions.tolist()
    methods = report.download_csv("methods")
    for column, other in (("estimate", "original"), ("its_estimate", "marginal")):
        single_method = filter_rows(results.reweight({"trend": {other: 0}}).trend_summary, **keys)
        assert_columns_close(
            methods.assign(estimate=methods[column]), single_method, ["estimate"], atol=QUANTIZATION_TOLERANCE
        )
    assert_columns_close(
        report.download_csv("lines"),
        filter_rows(results.summary, statistic="mean"),
        ["estimate"],
        ["country", "cycle"],
    )
    drift = filter_rows(results.item_effects, from_cycle="2013", to_cycle="2018")
    assert_columns_close(report.download_csv("drift"), drift, ["effect", "se"], "item")


def test_country_figures_match_stored_estimates(report, results):
    country = filter_rows(results.summary, **LATEST_CYCLE).query("rank_best < rank_worst")["country"].iloc[-1]
    report.page.locator("#league").get_by_role("link", name=country).click()
    report.wait_until_idle()
    assert report.page.input_value("#country [data-state=country]") == country
    country_rows = filter_rows(results.estimates, **LATEST_CYCLE, country=country)
    assert_allclose(
        report.get_traces("curve")[2]["y"], np.sort(country_rows["estimate"]), atol=QUANTIZATION_TOLERANCE
    )
    marks = np.nan_to_num(np.array(report.get_traces("curve")[-1]["z"], float))
    assert marks[2].tolist() == (country_rows.sort_values("estimate")["irf"] == "1pl").tolist()
    extremes = country_rows[
        country_rows["rank"].isin([country_rows["rank"].min(), country_rows["rank"].max()])
    ]
    assert_columns_close(
        report.download_csv("extremes"), extremes, ["rank", "estimate"], "universe", QUANTIZATION_TOLERANCE
    )
    effects = filter_rows(results.effects, **LATEST_CYCLE, country=country).dropna(subset="effect")
    assert_columns_close(
        report.download_csv("effects"), effects, ["effect", "lower", "upper"], "option", 1e-5
    )
    assert "cannot act in the reference" in report.get_note("effects")
    report.set_controls(country="AUS")
    trend = filter_rows(results.trends, **LONGEST_TREND, country="AUS")
    assert_columns_close(
        report.download_csv("trend-curve"), trend, ["estimate"], "universe", QUANTIZATION_TOLERANCE
    )


def test_scheme_error_and_dif_figures_match_stored_tables(report, results):
    ranking = report.download_csv("scheme-ranks").rename(
        columns={"rank_bic": "rank", "estimate_bic": "estimate"}
    )
    assert_columns_close(
        ranking, filter_rows(results.scheme_summary, **LATEST_CYCLE, scheme="bic"), ["rank", "estimate"]
    )
    weights = report.download_csv("option-weights").set_index("option")["aic"]
    assert weights["1pl"] == pytest.approx(results.weights["aic"][results.universes["irf"] == "1pl"].sum())
    assert_columns_close(
        report.download_csv("errors"),
        filter_rows(results.summary, cycle="2023"),
        ["se", "me"],
        ["country", "statistic"],
    )
    report.set_controls(cycle="2018")
    assert_columns_close(
        report.download_csv("dif"),
        filter_rows(results.item_effects, cycle="2018"),
        ["effect"],
        ["country", "item"],
        1e-5,
    )


def test_controls_and_sorting_work_by_keyboard(report, results):
    page, keyboard = report.page, report.page.keyboard
    page.locator("nav a").last.focus()
    for key in (
        "Tab",
        "ArrowDown",
        "Tab",
        "ArrowUp",
        "Tab",
        "ArrowDown",
        "Tab",
        "Enter",
        "Tab",
        "Space",
        "Escape",
    ):
        keyboard.press(key)
    report.wait_until_idle()
    assert page.text_content("#league .topic") == "Standard deviation, 2018"
    assert page.text_content("#status").endswith("Weights: Declared. Off: irf: 2pl.")
    keyboard.press("Tab")
    keyboard.press("Enter")
    assert page.text_content("#status") == "18 of 18 universes. Weights: Equal by option."

    report.wait_until_idle()
    by_error = (
        filter_rows(results.summary, statistic="sd", cycle="2018").sort_values("me")["country"].tolist()
    )
    page.locator("#fit").get_by_role("button", name="Parameters").press("Enter")
    counts = list(map(int, report.get_column("fit", "parameters")))
    assert counts == sorted(results.universes["parameters"], reverse=True)[:12]
    page.locator("#fit").get_by_role("button", name="Show all").press("Enter")
    assert len(report.get_column("fit", "parameters")) == 18
    page.locator("#league").get_by_role("button", name="Model", exact=True).press("Enter")
    assert report.get_column("league", "country") == by_error[::-1]
    keyboard.press("Enter")
    assert (
        report.get_column("league", "country")
        == by_error
        == report.download_csv("league")["country"].tolist()
    )
    page.locator("#league").get_by_role("button", name="Rank", exact=True).press("Enter")

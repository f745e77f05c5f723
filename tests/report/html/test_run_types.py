"""The page opens for every type of run, and states which values are unavailable."""

import csv
from dataclasses import replace

import numpy as np
import pandas as pd

import multiverse
from multiverse.inference.universe_result import LinkExclusion, UniverseFailure
from multiverse.notices import Notice
from multiverse.report.figures.catalog import FIGURES, make_figure
from multiverse.spec.grid.universes import UntestedOption
from multiverse.spec.requests import ErrorRequest
from tests.report import studies

ONE_CYCLE = {"cycles": ("all",)}


def open_and_check_report(open_report, results, **viewport):
    report = open_report(results, **viewport)
    assert report.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    report.render_all_charts()
    text = report.page.inner_text("body")
    assert not {"nan", "undefined", "null", "<na>", "infinity"} & set(text.lower().replace(".", " ").split())
    assert "probab" not in text.lower()
    return report, text


def test_real_run_in_narrow_viewport(open_report):
    simulate = {"countries": 3, "cycles": 2, "students": 200, "link_units": 3, "unique_units": 1, "gap": 0.3}
    choices = {
        "irf": ["1pl"],
        "dif": ["ignore", {"partial": {"cutoff": 0.03}}],
        "trend": ["original", "marginal"],
    }
    results = multiverse.run(
        {"data": {"simulate": simulate}, "choices": choices, "by": "subgroup"}, workers=1
    )
    report, text = open_and_check_report(open_report, results, width=360)
    assert "Marginal trends come from links of their own. They are not differences" in text
    assert "not shown to be harmless: irf" in text
    freed = results.items.query("freed").merge(results.calibrations[["calibration", "universe"]])
    expected = freed.groupby(["item", "cycle", "country"])["universe"].nunique()
    actual = (
        report.download_csv("item-decisions")
        .query("decision == 'freed'")
        .set_index(["item", "cycle", "country"])
    )
    assert len(expected) and actual["universes"].to_dict() == expected.to_dict()
    formulas = report.download_csv("linking-errors").set_index("formula")["observed"]
    errors = results.linking_errors.query("formula == 'marginal-trend' and not corrected")
    np.testing.assert_allclose(formulas["marginal-trend"], errors["le"].median())
    summary = results.summary.query("cycle == '2' and statistic == 'mean'").sort_values("rank")
    for subgroup in ("all", "1 - 0"):
        np.testing.assert_allclose(
            report.download_csv("league")["estimate"], summary["estimate"][summary["subgroup"] == subgroup]
        )
        report.set_controls(subgroup="1 - 0")


def test_one_universe_without_errors_or_choices(open_report, tmp_path):
    layout = studies.make_layout(**ONE_CYCLE, errors=ErrorRequest(False, False))
    results = studies.write_results(
        tmp_path / "r", studies.make_grid(choices={}, find_inactive=lambda cell: []), layout
    )
    report, text = open_and_check_report(open_report, results)
    assert "Only one universe finished, so no choice was tested." in text
    assert "Sampling error was not computed" in text and "model error is untested" in report.get_note(
        "league"
    )
    assert {"se", "le", "me", "te"}.isdisjoint(report.download_csv("league"))
    assert not report.page.locator("#trends").count()


def test_one_country_has_its_first_cycle_fixed(open_report, tmp_path):
    def fix_first_cycle(outcome):
        outcome.estimates[0], outcome.deviations[0] = (500, 100), 0
        return outcome

    layout = replace(studies.make_layout(("DEU",), ("2013", "2023")), fixed=((0, "mean"), (0, "sd")))
    report, text = open_and_check_report(
        open_report, studies.write_results(tmp_path / "r", layout=layout, change=fix_first_cycle)
    )
    assert "There is one country, and so no ranking." in text and "fixed by definition" in text
    report.set_controls(cycle="2013")
    assert report.get_column("league", "se") == report.get_column("league", "me") == ["fixed"]
    assert "fixed at 500.0 by definition" in report.get_note("curve")


def test_all_universes_failed(open_report, tmp_path):
    def replace_with_failure(outcome):
        return UniverseFailure(
            outcome.universe_id, "No link." if "separate" in outcome.universe_id else "No convergence."
        )

    results = studies.write_results(tmp_path / "r", change=replace_with_failure, claims=["FIN above CAN"])
    report, text = open_and_check_report(open_report, results)
    assert "No universe finished." in text and "No universe finished." in results._repr_html_()
    assert report.get_column("failures", "message") == ["No convergence.", "No link."]
    assert report.download_csv("failures")["options"].fillna("").tolist() == ["", "dif: separate"]


def test_sampled_grid_with_failed_reference_and_incomplete_errors(open_report, tmp_path):
    grid = studies.make_grid(
        keep=lambda cell: sum(map(len, cell.values())) % 3 != 0 or cell["dif"] == "ignore",
        sampled=True,
        untested=[UntestedOption("irf", "3pl", "there is no multiple-choice item")],
    )

    def insert_nan(outcome):
        outcome.deviations[..., -1] = np.nan
        return (
            UniverseFailure(outcome.universe_id, "No link.")
            if outcome.universe_id == grid.reference_id
            else outcome
        )

    manifest = {"replicates": {"2013": "fay", "2018": "fay", "2023": "students"}}
    report, text = open_and_check_report(
        open_report, studies.write_results(tmp_path / "r", grid, change=insert_nan, manifest=manifest)
    )
    for phrase in (
        "a random sample",
        "reference universe has no results",
        "harmless: irf 3pl",
        "lower bound",
    ):
        assert phrase in text
    assert set(report.get_column("league", "le") + report.get_column("league", "te")) == {"unknown"}
    assert all(
        error.startswith("≥")
        for error in report.get_column("league", "se") + report.get_column("changes", "se")
    )
    assert report.download_csv("league")["lower_bound"].all() and "Monte Carlo" in text
    report.set_controls(cycle="2013", ranks="errors")
    assert "≥" not in "".join(report.get_column("league", "se")) and "unknown" in report.get_note(
        "rank-shares"
    )


def test_custom_weights_and_all_zero_weights(open_report, results, tmp_path):
    custom = results.reweight({"irf": {"1pl": 5}})
    report, _ = open_and_check_report(open_report, custom)
    report.disable_options("separate")
    expected = results.reweight({"irf": {"1pl": 5}, "dif": {"separate": 0}}).summary
    expected = expected.query("cycle == '2023' and statistic == 'mean'").sort_values("rank")
    np.testing.assert_allclose(
        report.download_csv("league")["estimate"], expected["estimate"], rtol=0, atol=1e-3
    )

    def replace_with_failure(outcome):
        return UniverseFailure(outcome.universe_id, "No link.") if "2pl" in outcome.universe_id else outcome

    grid = studies.make_grid(declared={"irf": {"1pl": 0.0}})
    report, text = open_and_check_report(
        open_report,
        studies.write_results(tmp_path / "r", grid, change=replace_with_failure, weighting="declared"),
    )
    assert "has weight 0" in text and report.get_column("league", "estimate") == []
    report.set_controls(scheme="equal")
    assert len(report.get_column("league", "estimate")) == 6


def test_unrecognized_table_is_shown_under_further_tables(open_report, tmp_path):
    tables = {"item_checks": pd.DataFrame({"item": ["R1"], "wald_test": [2.5]})}
    tables["no_lines"] = tables["item_checks"].head(0)
    report = open_report(studies.write_results(tmp_path / "r", tables=tables))
    text = report.page.text_content("#further")
    assert "Item checks" in text and "No lines" not in text
    assert report.get_column("table-item_checks", "wald_test") == ["2.500"]


def test_names_are_escaped_in_page_csv_and_figures(open_report, tmp_path):
    names = ("</script><script>alert(1)</script>", "=1+1", '<b>"A" & B</b>', r"$\x^$", "040", "__proto__")
    layout = studies.make_layout(names, ("<i>13</i>", "=2023"))
    grid = studies.make_grid(
        choices={"irf": ["2pl", "<u>$a_$</u>"], "item_set": ["all", "@x<!--"]}, find_inactive=lambda _: []
    )
    results = studies.write_results(
        tmp_path / "r",
        grid,
        layout,
        lambda outcome: replace(
            outcome,
            link_exclusions=(LinkExclusion("fit", "=1+1", "=2023", "=<b>R1", "<b>"),),
            notices=[Notice(name, "serious", name, names, names) for name in names],
        ),
        {"item_effects": studies.make_item_effects(layout, names)},
        manifest={"title": names[0], "spec_text": "</pre><img src=x>"},
    )
    report, _ = open_and_check_report(open_report, results)
    page = report.page
    assert page.title() == page.text_content("h1") == names[0]
    assert page.text_content("pre") == "</pre><img src=x>" and not page.locator("u, img, td b").count()
    assert sorted(report.get_column("league", "country")) == sorted(names)
    assert set(names[1:]) <= set(page.locator("#dif .xtick").all_text_contents())
    assert "<u>$a_$</u>" in page.locator("#curve .y2tick").all_text_contents()

    report.set_controls(country="=1+1")
    figure_ids = page.locator("figure:has(.download:not([hidden]))").evaluate_all(
        "figures => figures.map(figure => figure.id)"
    )
    fields = set()
    for figure_id in figure_ids:
        with report.download_file(figure_id).open(encoding="utf-8", newline="") as file:
            fields.update(*csv.reader(file))
    assert {"'=1+1", "'=2023", "'@x<!--", "'=<b>R1", *names[2:]} <= fields
    assert not [field for field in fields if field.startswith(("=", "@", "+"))]

    assert "<script" not in results._repr_html_() and "<u>" not in results._repr_html_()
    for name in FIGURES:
        make_figure(results, name, country=names[3] if name == "curve" else None).savefig(tmp_path / "f.svg")
        assert name == "errors" or names[3] in (tmp_path / "f.svg").read_text("utf-8")


def test_code_in_notices_and_small_p_values(open_report, tmp_path):
    tables = {"tests": pd.DataFrame({"p_adjusted": [0.0, 0.0004, 0.25], "size": 0.0})}
    notices = [Notice("Name `<b>` in `data`.", "info", "")]
    report = open_report(studies.write_results(tmp_path / "r", tables=tables, notices=notices))
    assert report.get_column("notices", "notice") == ["Name <b> in data."]
    assert report.page.locator("#notices code").all_text_contents() == ["<b>", "data"]
    assert report.get_column("table-tests", "p_adjusted") == ["<0.001", "<0.001", "0.250"]
    assert report.get_column("table-tests", "size") == ["0.000"] * 3


def test_page_over_payload_limit_lists_omitted_statistics(open_report, tmp_path, monkeypatch):
    results = studies.write_results(
        tmp_path / "r", layout=studies.make_layout(statistics=("p10", "sd", "mean"))
    )
    monkeypatch.setattr("multiverse.report.page.MAX_PAYLOAD_VALUES", results.ensemble.estimates.size - 1)
    report, text = open_and_check_report(open_report, results)
    assert "it leaves out sd." in text
    assert report.page.locator("[data-state=statistic] option").all_text_contents() == [
        "10th percentile",
        "Mean",
    ]
    expected = results.summary.query("cycle == '2023' and statistic == 'mean'").sort_values("rank")
    np.testing.assert_allclose(report.download_csv("league")["estimate"], expected["estimate"])

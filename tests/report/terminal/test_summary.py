from rich.console import Console

from multiverse.notices import Notice
from multiverse.report.terminal.summary import render_summary
from multiverse.spec.grid.universes import UntestedOption
from multiverse.spec.requests import ErrorRequest
from tests.results.synthetic import (
    get_inactive_choices,
    get_single_row,
    make_grid,
    make_layout,
    make_outcomes,
    write_results,
)


def capture_summary(results):
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        console.print(render_summary(results))
    return capture.get()


def test_sections_fit_80_columns_and_user_text_is_escaped(tmp_path):
    layout = make_layout(["[/b]A", "United Kingdom of Great Britain and Northern Ireland", "FIN"])
    grid = make_grid(
        find_inactive=get_inactive_choices, untested=[UntestedOption("irf", "3pl", "no item has options")]
    )
    outcomes = make_outcomes(
        grid,
        layout,
        lambda _: {"notices": (Notice("[red]thin", "info", ""),)},
        lambda labels: labels["linking"] == "haebara",
    )
    results = write_results(
        tmp_path, grid, layout, outcomes, claims=["FIN above [/b]A"], manifest={"title": "[/i]\x1b[2J"}
    )
    text = capture_summary(results)
    for expected in [
        "6 universes finished, 2 failed.",
        "Trends: mean from 2013 to 2023",
        "What matters",
        "equal (in use)",
        "FIN above [/b]A in 2023 on mean: holds in",
        "irf 3pl: no item has options",
        "(2 universes; dif: separate; linking: haebara)",
        "[red]thin (6 universes)",
    ]:
        assert expected in text
    row = get_single_row(results.summary, country="FIN", cycle="2023", statistic="mean")
    values = (row.reference, row.estimate, row.se, row.le, row.me, row.me_corrected, row.te)
    numbers = [f"{value:.1f}" for value in values]
    assert ["FIN", *numbers] in [line.split()[:8] for line in text.splitlines()]
    assert "…" not in text
    assert "\x1b" not in text


def test_empty_sections_are_omitted(tmp_path):
    grid, layout = make_grid(), make_layout(["A"], ["all"], ["sd"], ErrorRequest(False, False))
    text = capture_summary(write_results(tmp_path, grid, layout))
    assert "League table: sd" in text
    assert "Trends" not in text
    assert "sampling error" not in text
    text = capture_summary(
        write_results(tmp_path, grid, layout, make_outcomes(grid, layout, should_fail=lambda _: True))
    )
    assert "0 universes finished, 12 failed." in text
    assert "League table" not in text


def test_sampled_grid_is_reported(tmp_path):
    text = " ".join(
        capture_summary(
            write_results(tmp_path, make_grid(keep=lambda cell: cell["linking"] != "haebara", sampled=True))
        ).split()
    )
    assert "Only 8 of the grid's 12 cells were run." in text
    assert "Monte Carlo error" in text
    assert "Main effects" in text

"""Serious notices are shown first, marked, and never cut."""

from dataclasses import replace

import multiverse
from multiverse.notices import Notice
from multiverse.report.terminal.plan_view import format_plan
from tests.report.studies import write_results
from tests.report.terminal.test_summary import capture_summary
from tests.scaling.studies import simulate_gpcm_study


def write_many_notices(directory):
    notices = [Notice(f"Minor {index:02}.", "warning", "Noise.") for index in range(20)]
    notices += [Notice(f"Major {index:02}.", "serious", "Bias.") for index in range(20)]
    run_notices = [Notice("General.", "info", ""), Notice("Reversed `Q1`.", "serious", "Wrong scale.")]
    return write_results(
        directory, change=lambda outcome: replace(outcome, notices=notices), notices=run_notices
    )


def test_terminal_shows_every_serious_notice_first(tmp_path):
    text = capture_summary(write_many_notices(tmp_path))
    lines = [line.strip() for line in text.split("Notices")[-1].strip().splitlines()]
    assert lines[0] == "- Serious: Reversed `Q1`. Wrong scale."
    assert all(lines[1 + index].startswith(f"- Serious: Major {index:02}. Bias. (") for index in range(20))
    assert lines[-2:] == ["- General.", "- and 12 more in notices.csv, none of them serious"]


def test_report_opens_with_serious_notices_and_previews_them_all(open_report, tmp_path):
    report = open_report(write_many_notices(tmp_path / "r"))
    first, second = report.page.locator("#serious-notices li").all_text_contents()
    assert first == "Serious: Reversed Q1. Wrong scale."
    assert second.startswith("Serious: Major 00. Bias.") and "19 more notices" in second
    assert report.page.locator("#notices td[data-key=severity]").all_text_contents()[:22] == [
        *["serious"] * 21,
        "warning",
    ]


def test_plan_lists_serious_notices_first():
    data = simulate_gpcm_study([1.5] * 7 + [-1.5], [[0]] * 8, [0, 0], [1, 1], 500)
    data["responses"].loc[0, "weight"] = 0
    text = format_plan(multiverse.plan({"data": data}))
    assert text.index("Serious: Students who do better") < text.index("weight zero")

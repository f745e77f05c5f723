import pytest

from multiverse.report.page import write_report
from tests.report import browser, studies


@pytest.fixture(scope="session")
def results(tmp_path_factory):
    """Six countries in three cycles, with merged cells, an excluded corner and declared weights."""
    layout = studies.make_layout()
    grid = studies.make_grid(
        keep=lambda cell: (cell["irf"], cell["dif"]) != ("1pl", "partial(cutoff=0.12)"),
        declared={"irf": {"2pl": 3.0, "1pl": 1.0}},
    )
    return studies.write_results(
        tmp_path_factory.mktemp("results"),
        grid,
        layout,
        tables={"item_effects": studies.make_item_effects(layout, ["R1", "R2", "R3"])},
        claims=["FIN above CAN"],
    )


@pytest.fixture(scope="session")
def chromium():
    if not browser.CHROMIUM_PATH:
        pytest.skip("Chromium is not on PATH")
    with browser.launch_chromium() as instance:
        yield instance


@pytest.fixture
def open_report(chromium, tmp_path):
    """Provide a function that opens the report of `results`; any page problem fails the test."""
    reports = []

    def open_page(results, **viewport):
        reports.append(
            browser.ReportPage(chromium, write_report(results, tmp_path / "page.html"), **viewport)
        )
        return reports[-1]

    yield open_page
    for report in reports:
        report.page.close()
        assert report.problems == []

"""Regenerate the README's screenshot of the report from the PISA 2006 results.

    python -m benchmarks.report_picture RESULTS_DIRECTORY

It puts the top of the page beside the league table and a specification curve, in docs/images/report.png.
"""

import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageOps

import multiverse
from multiverse.report.page import write_report
from multiverse.report.palette import COLORS
from tests.report.browser import ReportPage, launch_chromium

IMAGE_PATH = Path(__file__).parents[1] / "docs" / "images" / "report.png"
WIDTH, HEIGHT, GAP, SCALE = 880, 1080, 12, 1.25


def take_screenshot(report_page: ReportPage, figure_id: str | None, height: int) -> Image.Image:
    if figure_id:
        report_page.scroll_to_figure(figure_id)
    image = report_page.page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    return ImageOps.expand(Image.open(BytesIO(image)), GAP // 2, COLORS["range"])


def main(results_directory: str) -> None:
    with TemporaryDirectory() as temporary_path, launch_chromium() as browser:
        path = write_report(multiverse.load(results_directory), Path(temporary_path) / "report.html")
        report_page = ReportPage(browser, path, WIDTH, HEIGHT, device_scale_factor=SCALE)
        report_page.page.add_style_tag(
            content=":root { --gutter: 2rem; scroll-padding-top: 1.4rem } header { padding-top: 2rem } "
            ".controls, .limitations, #curve .caption, #league .caption { display: none }"
        )

        report_page.set_controls(country="KOR")
        top, league = take_screenshot(report_page, None, HEIGHT), take_screenshot(report_page, "league", 359)
        curve = take_screenshot(report_page, "curve", HEIGHT - 359 - round(GAP / SCALE))
    image = Image.new("RGB", (2 * top.width, top.height), COLORS["range"])
    for panel, corner in ((top, (0, 0)), (league, (top.width, 0)), (curve, (top.width, league.height))):
        image.paste(panel, corner)
    IMAGE_PATH.parent.mkdir(exist_ok=True)
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(IMAGE_PATH, optimize=True)
    print(f"{IMAGE_PATH}: {IMAGE_PATH.stat().st_size / 1000:.0f} KB")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A page object for the report, in headless Chromium with the network disabled."""

import shutil
import time
from contextlib import contextmanager

import pandas as pd

CHROMIUM_PATH = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)


class ReportPage:
    """An open report. `problems` collects console errors, exceptions, dialogs and network requests."""

    def __init__(self, browser, path, width=1280, height=800, **context):
        self.problems, url = [], path.resolve().as_uri()
        self._last_download_time = 0.0
        self.page = page = browser.new_page(
            viewport={"width": width, "height": height}, offline=True, **context
        )
        page.on(
            "console",
            lambda message: message.type in ("error", "warning") and self.problems.append(message.text),
        )
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("dialog", lambda dialog: (self.problems.append(dialog.message), dialog.dismiss()))
        allowed_prefixes = (url, "data:", "blob:")
        page.on(
            "request",
            lambda request: request.url.startswith(allowed_prefixes) or self.problems.append(request.url),
        )
        page.goto(url)
        self.wait_until_idle()

    def wait_until_idle(self):
        """Wait until all figures, including those outside the viewport, are up to date."""
        assert not self.problems
        self._wait_until_rendered("body")

    def set_controls(self, **values):
        """Set controls by name. Unchanged controls are skipped, as each selection re-renders the page."""
        current = self.page.eval_on_selector_all(
            "[data-state]", "menus => Object.fromEntries(menus.map(menu => [menu.dataset.state, menu.value]))"
        )
        for name, value in values.items():
            if current[name] != value:
                self.page.locator(f"[data-state={name}]").first.select_option(value)
        self.wait_until_idle()

    def disable_options(self, *labels):
        self.page.click("#switches summary")
        for label in labels:
            self.page.get_by_role("checkbox", name=label, exact=True).uncheck()
        self.page.keyboard.press("Escape")
        self.wait_until_idle()

    def reset_controls(self):
        self.page.click("#reset")
        self.wait_until_idle()

    def get_column(self, figure_id, key):
        """Return the displayed texts of column `key`."""
        return self.page.locator(f'#{figure_id} td[data-key="{key}"]').all_text_contents()

    def get_note(self, figure_id):
        return self.page.text_content(f"#{figure_id} .note")

    def scroll_to_figure(self, figure_id):
        self.page.eval_on_selector(f"#{figure_id}", "figure => figure.scrollIntoView()")
        self._wait_until_rendered(f"#{figure_id}")

    def _wait_until_rendered(self, selector):
        # Playwright's wait_for_selector backs off to a polling interval of 500 ms.
        predicate = "selector => document.querySelector(`${selector}[aria-busy=false]`) !== null"
        self.page.wait_for_function(predicate, arg=selector, polling=10)

    def get_traces(self, figure_id):
        """Return the traces that Plotly drew."""
        self.scroll_to_figure(figure_id)
        return self.page.eval_on_selector(
            f"#{figure_id} .chart", "chart => JSON.parse(JSON.stringify(chart.data))"
        )

    def download_file(self, figure_id):
        # Chromium drops downloads beyond ten a second.
        time.sleep(max(0, self._last_download_time + 0.11 - time.monotonic()))
        with self.page.expect_download() as download:
            self.page.click(f"#{figure_id} .download")
        self._last_download_time = time.monotonic()
        return download.value.path()

    def download_csv(self, figure_id):
        text_dtypes = dict.fromkeys(("country", "cycle", "from_cycle", "to_cycle"), str)
        return pd.read_csv(self.download_file(figure_id), dtype=text_dtypes)

    def render_all_charts(self):
        """Render every chart by dispatching `beforeprint`."""
        self.page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert not self.page.locator("figure[aria-busy=true]").count()

from urllib.parse import unquote, urlsplit

import nbformat
import pytest

from tests.docs.pages import PAGES, ROOT, parse_anchors, parse_links


def read_markdown(file):
    if file.suffix == ".ipynb":
        cells = nbformat.read(file, as_version=4).cells
        return "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    return file.read_text("utf-8")


def resolve_links(file):
    """Yield (link, target file, anchor) for each relative link."""
    for link in parse_links(read_markdown(file)):
        parts = urlsplit(link)
        if not parts.scheme:
            yield link, (file.parent / unquote(parts.path) if parts.path else file).resolve(), parts.fragment


def find_broken_links(file):
    return [
        link
        for link, target, anchor in resolve_links(file)
        if not target.exists() or (anchor and unquote(anchor) not in parse_anchors(read_markdown(target)))
    ]


@pytest.mark.parametrize("page", [*PAGES, "docs/tutorials/notebook.ipynb"])
def test_links_and_anchors_resolve(page):
    assert find_broken_links(ROOT / page) == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "a.md").write_text("# The `run`\n\n|a|\n|-|\n|[1](#the-run) [2](a.md#run) ![3](b.png)|")
    assert find_broken_links(tmp_path / "a.md") == ["a.md#run", "b.png"]


def test_every_page_is_linked_from_another():
    pages = [(ROOT / page).resolve() for page in PAGES]
    linked = {target for page in pages for _, target, _ in resolve_links(page) if target != page}
    assert [page.name for page in pages[1:] if page not in linked] == []

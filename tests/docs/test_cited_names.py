"""The dotted names, repository paths and benchmark scripts that the manual cites exist."""

import pkgutil
import re

import pytest

import multiverse
from tests.docs.example_runner import is_missing_script
from tests.docs.pages import PAGES, ROOT, parse_inline_code


def is_importable(dotted_name):
    try:
        pkgutil.resolve_name(dotted_name)
    except ImportError, AttributeError:
        return False
    return True


def is_missing(citation):
    if re.fullmatch(r"multiverse(\.\w+)+", citation):
        return not is_importable(citation)
    if re.fullmatch(r"(multiverse|tests|benchmarks|specs|docs|\.ci)/[\w./-]*", citation):
        return not (ROOT / citation).exists()
    return is_missing_script(citation)


def find_missing_citations(markdown):
    return [citation for citation in parse_inline_code(markdown) if is_missing(citation)]


@pytest.mark.parametrize("page", PAGES)
def test_cited_names_and_paths_exist(page):
    assert find_missing_citations((ROOT / page).read_text("utf-8")) == []


def test_missing_citations_are_found():
    existing = ["multiverse.run", "multiverse.spec.loading", "multiverse/errors.py"]
    missing = ["multiverse.spec.absent", "multiverse/absent.py", "python -m benchmarks.absent 1"]
    markdown = " ".join(f"`{citation}`" for citation in existing + missing)
    assert find_missing_citations(markdown) == missing


def test_api_reference_lists_every_public_name():
    source = (ROOT / "docs/reference/api.rst").read_text("utf-8")
    assert set(re.findall(r"(?m)^\.\. auto(?!module)\w+:: multiverse\.(\w+)$", source)) == set(
        multiverse.__all__
    )

"""Every code block of the manual is run or checked, or has a stated reason why it is not."""

import shutil

import pytest

from multiverse import SpecError
from tests.docs import example_data
from tests.docs.example_runner import check_without_running, run_example
from tests.docs.pages import PAGES, parse_examples, read_examples

# The tutorial has tests of its own, on real files.
RUNNABLE_PAGES = [page for page in PAGES if read_examples(page) and page != "docs/tutorials/tutorial.md"]
SKIPPED_EXAMPLES = [example for page in PAGES for example in read_examples(page) if example.skip_reason]


@pytest.fixture(scope="session")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    example_data.write_common_files(directory)
    example_data.write_official_files(directory)
    return directory


@pytest.mark.parametrize("page", RUNNABLE_PAGES)
def test_page_examples_run_in_order(page, input_directory, tmp_path, monkeypatch):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    if any("multiverse init" in example.text for example in read_examples(page)):
        (tmp_path / "spec.yaml").unlink()
    namespace = example_data.build_namespace(page)
    for example in read_examples(page):
        if "--clear" in example.text:
            monkeypatch.setenv("MULTIVERSE_CACHE", str(tmp_path / "cache"))
        try:
            if not example.skip_reason:
                run_example(example, namespace)
        except Exception as error:
            error.add_note(f"In {example.location}:\n{example.text}")
            raise


@pytest.mark.parametrize("example", SKIPPED_EXAMPLES, ids=lambda example: example.location)
def test_skipped_example_is_well_formed(example):
    check_without_running(example)
    pytest.skip(f"{example.location} is well formed, and is not run: {example.skip_reason}")


@pytest.mark.parametrize(
    ("markdown", "error", "message"),
    [
        ("```\nmultiverse choices\n```", AssertionError, "Mark the block"),
        ("```text\nmultiverse choices\n```", AssertionError, "This is code"),
        ("    multiverse choices", AssertionError, "This is code"),
        ("- In a list:\n  ```sh\n  pip install . && multiverse plan x.yaml\n  ```", AssertionError, "x.yaml"),
        ("```sh\nmake all\n```", AssertionError, "Add a skip reason"),
        ("```python\nimport multiverse\nmultiverse.walk()\n```", AttributeError, "walk"),
        ("```yaml\nsystem: slurm\ncorse: 2\n```", SpecError, "corse"),
        ("```yaml\nirf: [2lp]\n```", SpecError, "2lp"),
        ("```yaml\n  wieght: W\n```", SpecError, "wieght"),
        ("```yaml\nby: SEX\nby: {colum: SEX}\n```", SpecError, "colum"),
        ("```yaml\ndiagnostics: [{rasch: {complet: true}}]\n```", SpecError, "complet"),
    ],
)
def test_broken_example_fails(markdown, error, message):
    (example,) = (example for example in parse_examples(markdown) if not example.skip_reason)
    with pytest.raises(error, match=message):
        run_example(example, {})


def test_skipped_command_rejects_unknown_options():
    (example,) = parse_examples("<!-- not run: slow -->\n```sh\nmultiverse run a.yaml --wrokers 2\n```")
    assert example.skip_reason == "slow"
    with pytest.raises(Exception, match="wrokers"):
        check_without_running(example)

"""The tutorial and its notebook on real files, checked against the results that their text states."""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from ruamel.yaml import YAML

import multiverse
from tests.docs.example_runner import run_example
from tests.docs.pages import ROOT, read_examples

NOTEBOOK = ROOT / "docs/tutorials/notebook.ipynb"


@pytest.fixture
def icils_files(shared):
    for file in (shared / "data/official/icils2013").glob("*.sav"):
        shutil.copy(file, file.name)


def edit_spec(fragment):
    yaml, spec = YAML(), Path("icils.yaml")
    tree = yaml.load(spec)
    tree.update(yaml.load(fragment))
    yaml.dump(tree, spec)


def test_tutorial_results_match_its_text(icils_files, shared):
    for name in ("BSGDEUI3.Rdata", "BSGDNKI3.Rdata"):
        shutil.copyfile(shared / "data/official/icils2023" / name, name)
    runs = []
    for example in read_examples("docs/tutorials/tutorial.md"):
        if example.language == "yaml":
            edit_spec(example.text)
        else:
            run_example(example, {})
        if example.text.startswith("multiverse run icils"):
            runs.append(multiverse.load("results/icils").save(f"run{len(runs)}"))
    first, second = runs

    means = first.summary.query("statistic == 'mean'").set_index("country")
    assert means["estimate"].to_dict() == pytest.approx({"DNK": 542, "DEU": 523}, abs=1)
    assert means["me"].between(0.5, 1.5).all()
    assert (means["me"] < means[["se", "le"]].min(axis=1)).all()
    assert "all 12 universes" in str(first.claim("DNK above DEU"))
    assert "dif: separate" in str(first.claim("DNK significantly above DEU"))
    assert "haebara" in Path("run0/notices.csv").read_text("utf-8")
    page = (ROOT / "docs/tutorials/tutorial.md").read_text("utf-8")
    assert [len(results.universes) for results in runs] == [12, 16]
    assert second.manifest["timings"]["calibrations_fitted"] == 0
    assert Path("germany.pdf").read_bytes().startswith(b"%PDF")
    for name in re.findall(r"`(\w+\.(?:csv|parquet))`", page[page.index("## 5.") : page.index("## 6.")]):
        assert Path("results/icils", name).is_file()
    trend = multiverse.load("results/trend-smoke")
    assert (trend.universes["status"] == "ok").all()
    assert set(trend.universes["linking"]) >= {"haebara", "mean-mean"}
    mean_trends = trend.trends.query("statistic == 'mean'")
    assert set(mean_trends["country"]) == {"DEU", "DNK"}
    assert (mean_trends["estimate"] < 0).all()
    assert Path("results/trend-smoke/trend_summary.csv").is_file()


def test_notebook_is_stored_without_outputs():
    cells = nbformat.read(NOTEBOOK, as_version=4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_notebook_runs_and_writes_its_outputs(icils_files):
    notebook = NotebookClient(nbformat.read(NOTEBOOK, as_version=4), timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    output_texts = [output.get("data", {}).get("text/plain", "") for output in outputs]
    assert any(re.fullmatch(r"(\d+) of \1 universes", text) for text in output_texts)
    assert any("Fits" in text for text in output_texts) and not any("array(" in text for text in output_texts)
    assert not any("Warning" in output.get("text", "") for output in outputs)
    assert Path("results/icils/report.html").is_file()
    assert Path("germany.pdf").is_file()

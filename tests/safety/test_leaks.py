"""No shareable output holds a directory, a comment, a student id or a result for a handful of students."""

import base64
import gzip
import json
import re
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

import multiverse
from multiverse.engine import tasks
from multiverse.errors import DataError
from multiverse.results.integrity import build_file_entries
from multiverse.results.redaction import redact_spec_text
from tests.safety.tiny_study import ITEM_NAMES, invoke_cli, make_responses

MARKER = "zqsecret"
FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "results" / "fixtures" / "format_1"
MARKED_SPEC = """\
# {marker} at the top
title: >-  # {marker} in a block header
  Trial #1
data:
  folder: {directory}  # {marker} after a value
  responses: [{marker}-raw/students.csv]
  items: {{file: "{directory}/{marker}-raw/items.csv"}}
  join: {{file: ./{marker}-raw/weights.csv, keys: [id]}}
  country: country
  student: id
  school: school
  weight: weight
choices:
  irf: [2pl,  # {marker} in a list
        1pl]
by: sex
scale: {{plausible_values: pv*}}
diagnostics:
  - raters: {{coders: {marker}-raw/coders.csv}}
  - instruction: {{topics: '{directory}/{marker}-raw/topics.csv', groupings: [sex], fewest_responses: 20}}
"""


def iter_decoded_contents(path):
    """Yield the bytes of a file, its Parquet cells, and its decoded base64, gzip and zlib streams."""
    content = path.read_bytes()
    if path.suffix == ".parquet":
        yield pd.read_parquet(path).to_csv().encode()
    decoded_blocks = [
        base64.b64decode(block[: len(block) // 4 * 4] + b"==")
        for block in re.findall(rb"[\w+/]{40,}={0,2}", content)
        if b"_" not in block
    ]
    for block in (content, content.replace(b"\0", b""), *decoded_blocks):
        yield block
        for match in re.finditer(rb"\x78[\x01\x5e\x9c\xda]|\x1f\x8b", block):
            with suppress(zlib.error):
                yield zlib.decompressobj(wbits=47).decompress(block[match.start() :])


def find_files_with(text, directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {
        path.name for path in paths if any(text.encode() in block for block in iter_decoded_contents(path))
    }


def test_search_finds_a_marker_in_compressed_content(tmp_path):
    text = f"{MARKER} " * 50
    pd.DataFrame({"id": [text]}).to_parquet(tmp_path / "a.parquet", compression="gzip")
    (tmp_path / "b.html").write_bytes(b'"' + base64.b64encode(gzip.compress(text.encode())) + b'"')
    (tmp_path / "c.pdf").write_bytes(b"stream\n" + zlib.compress(text.encode()) + b"\nendstream")
    assert find_files_with(MARKER, tmp_path) == {"a.parquet", "b.html", "c.pdf"}


def test_markers_in_paths_comments_and_ids_reach_no_shareable_output(tmp_path, monkeypatch):
    directory = tmp_path / f"{MARKER} embargo"
    raw_directory, out, spec = directory / f"{MARKER}-raw", directory / "out", directory / "study.yaml"
    raw_directory.mkdir(parents=True)
    students = make_responses(A=100, B=100).assign(id=[f"{MARKER}{index}" for index in range(200)])
    students["school"] = [f"{MARKER}-school{index % 4}" for index in range(200)]
    students[["pv1", "pv2"]] = np.random.default_rng(1).normal(500, 100, (200, 2))
    coders = pd.MultiIndex.from_product([range(200), ITEM_NAMES[:3]]).to_frame(name=["row", "item"])
    coders = coders.assign(
        student=students["id"].to_numpy()[coders["row"]],
        country=students["country"].to_numpy()[coders["row"]],
        rater=coders["row"] % 3,
    )
    coders.iloc[0, coders.columns.get_loc("student")] = f"{MARKER}-unknown"
    tables = {
        "students": students,
        "weights": students[["id"]].assign(weight=np.r_[0, 90, np.ones(198)]),
        "items": pd.DataFrame({"item": ITEM_NAMES, "format": ["cr"] * 3 + ["mc"] * 3}),
        "coders": coders,
        "topics": pd.DataFrame({"item": ITEM_NAMES[:1], "grouping": "sex"}),
    }
    for name, table in tables.items():
        table.to_csv(raw_directory / f"{name}.csv", index=False)
    spec.write_text(MARKED_SPEC.format(marker=MARKER, directory=directory))
    calibrate = tasks.calibrate_for_plans

    def fail_1pl_calibration(calibration_spec, *arguments):
        if calibration_spec.irf.name == "1pl":
            (raw_directory / "absent.txt").read_text()
        return calibrate(calibration_spec, *arguments)

    monkeypatch.setattr(tasks, "calibrate_for_plans", fail_1pl_calibration)
    # A cache that cannot be written gives a notice.
    monkeypatch.setenv("MULTIVERSE_CACHE", str(spec / "cache"))
    assert multiverse.diagnose(spec, out=out).failed == {}
    results = multiverse.run(spec, out=out)
    results.reweight("bic").save(out / "copy")
    assert len(results.official) and invoke_cli("official", spec, "--out", out / "official").exit_code == 0
    for suffix in ("svg", "pdf", "png"):
        assert invoke_cli("figure", out, "league", "--out", out / f"league.{suffix}").exit_code == 0

    assert find_files_with(MARKER, out) == find_files_with(str(tmp_path), out) == set()
    assert MARKER not in results._repr_html_()
    assert {"universes.parquet", "report.html"} <= find_files_with("absent.txt", out)
    for file_name in ("students.csv", "coders.csv", "topics.csv", "Trial #1"):
        assert {"manifest.json", "report.html"} <= find_files_with(file_name, out)


def test_report_and_copy_of_format_1_hold_no_marker(tmp_path):
    directory = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "old")
    path = rf"C:\Users\{MARKER}\students.csv"
    pd.DataFrame({"notice": [f"Cannot use '{path}'."], "universes": pd.array([None], "Int64")}).to_parquet(
        directory / "notices.parquet"
    )
    universes = pd.read_parquet(directory / "universes.parquet")
    universes.assign(message=f"Unexpected OSError: {path}").to_parquet(directory / "universes.parquet")
    manifest = json.loads((directory / "manifest.json").read_bytes())
    manifest["spec"]["data"]["responses"] = [path]
    manifest["spec_text"] = f"# {MARKER}\ndata: {{responses: '{path}'}}\n"
    manifest["digest"] = build_file_entries(directory)["digest"]
    (directory / "manifest.json").write_text(json.dumps(manifest))
    assert invoke_cli("report", directory).exit_code == 0
    assert find_files_with(MARKER, directory) == {"manifest.json", "notices.parquet", "universes.parquet"}
    assert "report.html" in find_files_with("students.csv", directory)
    assert not find_files_with(MARKER, multiverse.load(directory).save(tmp_path / "new").folder)


def test_redacted_spec_keeps_everything_but_directories():
    text = """\
title: 'Girls/boys # 2'
data:
  where: {file: [a/b]}
  cycles:
    2018: &cycle {folder: x/2018, responses: ["y/a*.sav", 'z\\b.sav'], booklets: {clusters: {1: [R1/2]}}}
    2022: {<<: *cycle, items: {columns: [Q/1]}, control: ~/syntax/c.sps}
"""
    expected = YAML().load(re.sub(r"y/|z\\|~/syntax/", "", text).replace("x/2018", "."))
    assert YAML(typ="safe").load(redact_spec_text(text)) == expected


def test_notice_of_missing_official_results_does_not_quote_the_error(monkeypatch):
    def fail_loading(*_):
        raise DataError(f"The student {MARKER} has no plausible values.")

    monkeypatch.setattr("multiverse.engine.official_results.load_official_sample", fail_loading)
    data = {"responses": make_responses(A=60, B=60), "items": {"columns": "I*"}, "country": "country"}
    texts = multiverse.run({"data": data, "errors": []}).notices["notice"]
    assert texts.str.contains("could not be computed").any() and not texts.str.contains(MARKER).any()


def test_country_of_under_ten_students_has_no_results_even_in_a_small_study():
    data = {"items": {"columns": "I*"}, "country": "country"}
    plan = multiverse.plan({"data": data | {"responses": make_responses(A=20, B=10, C=9)}, "errors": []})
    assert plan.study.cycles[0].countries == ("A", "B")
    with pytest.raises(DataError, match="fewer than 10 students"):
        multiverse.plan({"data": data | {"responses": make_responses(A=9, B=9)}, "errors": []})


def test_diagnostics_drop_a_country_that_their_selection_shrinks():
    students = make_responses(A=100, B=100, C=100).astype(dict.fromkeys(ITEM_NAMES, float))
    students.loc[203:, "I1"] = np.nan
    data = {"responses": students, "items": {"columns": "I*"}, "country": "country"}
    analyses = [{"subsets": {"size": 2, "simulations": 19, "complete": True}}]
    diagnostics = multiverse.diagnose({"data": data, "errors": [], "diagnostics": analyses})
    assert set(diagnostics.subset_extremes["country"]) == {"A", "B"}

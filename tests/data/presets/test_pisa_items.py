"""The PISA presets on the OECD's files of Uruguay and Türkiye, against the OECD's item list."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.data.examples import list_example_specs
from multiverse.data.formats.opening import wrap_dataframe
from multiverse.data.preparation.scoring import build_scoring_rule
from multiverse.data.presets.application import detect_preset_items
from multiverse.data.study import NOT_ADMINISTERED, OMITTED
from multiverse.scaling.catalog import CHOICES
from multiverse.spec.loading import load_spec
from multiverse.spec.schema.data import CycleSpec
from tests.data.cli_runner import load_spec_study, run_command
from tests.data.presets.real_files import get_item_names, open_source, read_exclusions
from tests.data.study_factory import has_notice, load_responses


def detect_2015_items(source, domain, mode):
    spec = CycleSpec(preset="pisa2015", domain=domain, where={"ADMINMODE": mode})
    return detect_preset_items(spec, [source])


def test_uruguay_raw_file_reproduces_oecd_scored_file(official):
    keys = {"preset": "pisa2000", "folder": official / "pisa2006_uruguay", "weight": None}
    item_count = 0
    for domain in ("reading", "mathematics", "science"):
        raw = load_responses("*_T_*", control="PISA2006_SPSS_cog*", domain=domain, **keys)
        scored = load_responses("*_S_*", control="PISA2006_SPSS_scored*", domain=domain, **keys)
        responses = raw.cycles[0].responses
        assert raw.items.names == scored.items.names
        assert np.array_equal(np.where(responses == OMITTED, 0, responses), scored.cycles[0].responses)
        assert has_notice(scored, "cannot support the choice `omitted`")
        item_count += len(raw.items.names) + has_notice(raw, "nobody has a score: M800Q01.")
    assert item_count == 179


@pytest.mark.parametrize("patterns", [["files"], ["files/INT_Cogn06_T*", "files/*.rds"]])
def test_control_files_are_found_under_their_published_extension(official, patterns):
    Path("files").mkdir()
    for file in (official / "pisa2006_uruguay").iterdir():
        shutil.copyfile(file, Path("files", file.name.replace(".sps", ".txt")))
    assert "control: files/PISA2006_SPSS_cognitive_item.txt" in run_command("init", *patterns)
    assert len(load_spec_study().items.names) == 28
    bundled = load_spec(list_example_specs()["pisa2006"], CHOICES).data
    keys = {"preset": "pisa2000", "domain": "science", "folder": "files", "weight": None}
    assert len(load_responses(bundled.responses, control=bundled.control, **keys).items.names) == 103


def test_three_cycles_of_turkey_have_the_oecd_items(official):
    run_command("init", official / "pisa_turkey")
    assert len(Path("spec.yaml").read_text("utf-8").splitlines()) < 45
    text = Path("spec.yaml").read_text("utf-8").replace("scale: {", "# scale: {")
    Path("spec.yaml").write_text(text.replace("[mean, sd]", "[{below: 409.54}]"), "utf-8")
    study = multiverse.plan("spec.yaml").study
    assert study.plausible_value_pattern == "PV*READ"
    oecd_items = pd.read_csv(official / "pisa_turkey/pisa_item_formats.csv").query("subject == 'R'")
    for year, expected in oecd_items.groupby("year"):
        items = pd.read_csv(f"spec_items_{year}.csv")["item"]
        assert sorted(items.str[:7]) == sorted(expected["item_id_short"].str[:7])
    item_names = [get_item_names(study, index) for index in range(3)]
    assert list(map(len, item_names)) == [101, 44, 88]
    assert item_names[1] <= item_names[0] & item_names[2]
    assert item_names[2] - item_names[0] == {"R219Q01", "R219Q01E"}
    assert read_exclusions()["DR219Q01AC"] == "parts of derived items"
    polytomous_items = set(oecd_items.query("year == 2015 and is_poly == 1")["item_id_short"].str[:7])
    max_scores = dict(zip(study.items.names, study.items.max_scores, strict=True))
    assert {name[:7] for name in item_names[2] if max_scores[name] > 1} <= polytomous_items


def test_paper_items_of_2015_are_the_coded_and_scored_variables(official):
    source = open_source(official / "pisa_turkey/PISA_COG_2015.rda")
    counts, unprefixed_count = {}, 0
    for domain in ("reading", "mathematics", "science"):
        paper_rows, excluded = detect_2015_items(source, domain, 1)
        computer_items = {row["item"] for row in detect_2015_items(source, domain, 2)[0]}
        counts[domain] = len(paper_rows), {row["item"] for row in paper_rows} - computer_items
        unprefixed_count += sum(not row["column"].startswith("P") for row in paper_rows)
        assert all("Raw" not in row["label"] and row["max_score"] for row in paper_rows)
        assert not any("unlike" in reason for reason in excluded)
    paper_only_units = {
        domain: (count, {item[:4] for item in items}) for domain, (count, items) in counts.items()
    }
    assert paper_only_units == {
        "reading": (103, set()),
        "mathematics": (83, {"M828"}),
        "science": (91, {"S133", "S456"}),
    }
    described_count = sum(
        bool(re.search("Coded Paper|Paper Scored", text)) for text in source.descriptions.values()
    )
    # The other four, here and below, are the parts of R219Q01.
    assert described_count == 103 + 83 + 91 + 4
    assert unprefixed_count == 53 - 4
    rule = build_scoring_rule({"item": "M155Q02"}, source.labels["PM155Q02"], {}, {})
    assert [rule.score_code(code) for code in ("0", "12", "21", "9")] == [0, 1, 2, NOT_ADMINISTERED]


def test_coded_items_without_labels_are_rejected(official):
    source = open_source(official / "pisa_turkey/PISA_COG_2015.rda")
    unlabelled = wrap_dataframe("unlabelled", pd.DataFrame(columns=list(source.columns)))
    for mode in (1, 2):
        with pytest.raises(multiverse.DataError, match="only be scored by their value labels"):
            detect_2015_items(unlabelled, "mathematics", mode)

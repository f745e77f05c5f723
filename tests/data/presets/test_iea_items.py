"""The TIMSS preset on the IEA's files, and the PIRLS preset on the IEA's item lists."""

from pathlib import Path

import pandas as pd
import pytest

from multiverse.data.drafting.item_workbooks import (
    add_workbook_columns,
    get_scaling_status,
    read_item_workbook,
)
from multiverse.data.formats.source import Source
from multiverse.data.presets.application import detect_preset_items
from multiverse.data.presets.iea_items import parse_pirls_name, parse_timss_name
from multiverse.spec.requests import EstimationRequest, ScaleRequest
from multiverse.spec.schema.data import CycleSpec
from tests.data import official_files
from tests.data.cli_runner import load_spec_study, run_command
from tests.data.presets.real_files import get_item_names, read_columns, read_exclusions, read_sheet
from tests.data.study_factory import get_item_responses, get_load_error, load_responses

PIRLS_LISTS = {
    "2016": ("P16_ItemInformation.xlsx", "REA"),
    "paper": ("P21_ItemInformation.xlsx", "P21 Paper"),
    "digital": ("P21_ItemInformation.xlsx", "P21 Digital"),
    "bridge": ("P21_ItemInformation.xlsx", "P21Br (Paper)"),
}


def build_labels(entry):
    """Return value labels for a row of an item list; no PIRLS file of responses is available."""
    if entry["Item Type"] == "MC":
        letters = "ABCDEF"[: int(entry["Options"])]
        return {str(code): letter + "*" * (letter == entry["Key"]) for code, letter in enumerate(letters, 1)}
    max_score = int(entry["Maximum Points"])
    levels = ["Incorrect response", *["Partially correct response"] * (max_score - 1), "Correct response"]
    return {str(score): label for score, label in enumerate(levels)}


def detect_pirls_items(official, list_name, link_modes=False, use_workbook=True):
    """Return the item list, the detected rows with the workbook's columns, and the exclusions."""
    file_name, sheet_name = PIRLS_LISTS[list_name]
    path = official / "pirls_item_tables" / file_name
    sheet = read_sheet(path, sheet_name).set_index("Item ID")
    labels = {name: build_labels(entry) for name, entry in sheet.iterrows()}
    source = Source(file_name, tuple(labels), lambda columns, numeric_columns: iter(()), labels)
    workbooks = [read_item_workbook(path, None)] if use_workbook else []
    spec = CycleSpec(preset="pirls", link_modes=link_modes)
    rows, excluded = detect_preset_items(spec, [source], get_scaling_status(workbooks))
    return sheet, pd.DataFrame(add_workbook_columns(rows, workbooks)).set_index("column"), excluded


@pytest.mark.parametrize(
    ("list_name", "count"), [("2016", 175), ("paper", 272), ("digital", 363), ("bridge", 117)]
)
def test_pirls_items_are_the_scaled_items_of_the_list(official, list_name, count):
    sheet, items, excluded = detect_pirls_items(official, list_name)
    scaled = sheet[sheet["Scaling Status"] == "Yes"]
    assert items.index.tolist() == scaled.index.tolist()
    assert len(items) == items["item"].nunique() == count
    assert sum(map(len, excluded.values())) == len(sheet) - count
    assert items["max_score"].astype(int).tolist() == scaled["Maximum Points"].tolist()
    assert items["content_domain"].nunique() == 2
    assert items["cognitive_domain"].nunique() == 4
    passages = scaled.iloc[:, 0]
    assert passages.groupby(items["unit"]).nunique().tolist() == [1] * passages.nunique()


def test_pirls_names_alone_identify_all_but_the_few_unscaled_items(official):
    sheet, items, _ = detect_pirls_items(official, "digital", use_workbook=False)
    scaled = set(sheet.index[sheet["Scaling Status"] == "Yes"])
    assert set(items.index) - scaled == {"RE51R12", "RE21K04", "E041T07", "E051V19"}
    assert scaled - set(items.index) == {"E051V19A"}
    assert len(detect_pirls_items(official, "2016", use_workbook=False)[1]) == 175


def test_pirls_links_exactly_the_passages_that_both_cycles_have(official):
    def get_passages(list_name, link_modes=False):
        sheet, items, _ = detect_pirls_items(official, list_name, link_modes)
        return dict(zip(items["item"], sheet.loc[items.index].iloc[:, 0].str[:12].str.lower(), strict=True))

    earlier, bridge = get_passages("2016"), get_passages("bridge")
    assert not earlier.keys() & get_passages("digital").keys()
    # R41H01M and RP41H01 are of different passages.
    for later in (get_passages("paper"), get_passages("digital", link_modes=True)):
        assert {item: later[item] for item in earlier.keys() & later.keys()} == bridge
    assert bridge.items() <= earlier.items()


def test_names_of_forms_agree_across_cycles():
    assert {parse_pirls_name(name, True).item for name in ("R021Y01M", "R21Y01M", "RP21Y01", "RE21Y01")} == {
        "R21Y01"
    }
    timss_items = [parse_timss_name(name, False).item for name in ("M052058A", "MP52058A", "ME52058A")]
    assert timss_items == ["MP52058A", "MP52058A", "ME52058A"]


@pytest.mark.parametrize(
    ("domain", "sheet_name", "count"), [("mathematics", "MAT", 206), ("science", "SCI", 211)]
)
def test_timss_draft_uses_the_workbook_and_joins_the_student_file(official, domain, sheet_name, count):
    directory = official / "timss2019_turkey_grade8"
    run_command("init", directory, "--domain", domain)
    with Path("spec.yaml").open("a", encoding="utf-8") as file:
        file.write("by: BSBG01\n")
    study = load_spec_study()
    assert len(study.cycles[0].background["BSBG01"].levels) == 2
    sheet = read_sheet(directory / "eT19_G8_Item Information.xlsx", sheet_name).set_index("Item ID")
    entries = sheet.loc[list(study.items.names)]
    assert len(entries) == count
    assert list(study.items.columns["content_domain"]) == entries["Content Domain"].tolist()
    assert list(study.items.columns["cognitive_domain"]) == entries["Cognitive Domain"].tolist()
    assert study.items.multiple_choice.tolist() == (entries["Item Type"] == "MC").tolist()
    assert entries.loc[entries["Scaling Status"] == "No", "Label"].str.endswith("(DERIVED)").all()
    if domain == "mathematics":
        parameters = read_sheet(directory / "T19_G8_ItemParameters_Math.xlsx", sheet_name).iloc[:, 2]
        calibrated_items = parameters[parameters.str.startswith("MP")].str.replace("MP", "ME")
        assert set(study.items.names) == set(calibrated_items)
    # The problem-solving tasks are in a file of their own.
    assert sheet[sheet["Scaling Status"] == "Yes"].index.difference(entries.index).str.match(".Q").all()
    unused_files = read_exclusions("file")
    assert "bridge" in unused_files["TIMSS19_bsaturb7.rda"]
    assert "several rows" in unused_files["TIMSS19_bstturm7.rda"]
    assert "TIMSS19_bsgturm7.rda" not in unused_files


def test_timss_modes_link_only_on_request(official):
    pattern = official / "timss2019_turkey_grade8/*bsatur"
    cycles = ["--cycle", f"paper={pattern}b7.rda", "--cycle", f"digital={pattern}m7.rda"]
    assert "--link-modes" in run_command("init", *cycles, "--out", "unlinked", expected_exit_code=2)
    run_command("init", *cycles, "--link-modes")
    study = load_spec_study()
    assert len(get_item_names(study, 0) - get_item_names(study, 1)) < 5 < 100 < len(get_item_names(study, 0))
    items = pd.read_csv("spec_items_digital.csv", index_col="item")
    assert items.loc["MP52024", "column"] == "MP52024|ME52024"
    answers = read_columns(f"{pattern}m7.rda", "ME52024")["ME52024"].astype(float)
    assert get_item_responses(study, "MP52024", 1) == (answers == 2).mask(answers.isna(), -1).tolist()


def test_plausible_values_of_a_subscale_are_rejected_for_the_whole_test(official):
    file = official / "timss2023_grade4/asaarmm8.rdata"
    request = EstimationRequest(scale=ScaleRequest(plausible_values="ASMNUM0?"))
    message = get_load_error(file, request, preset="timss", domain="mathematics")
    assert "not the plausible values of mathematics as a whole" in message
    subscale = load_responses(file, request, preset="timss", items={"columns": "ME????[0-9]"})
    assert subscale.plausible_value_pattern == "ASMNUM0?"


def test_files_of_two_grades_are_rejected(official):
    files = official / "timss2023_grade4/asaarmm8.rdata", official / "timss2023_grade8/bsanzlm8.rdata"
    assert "different grades" in run_command("init", *files, expected_exit_code=2)


def test_country_whose_file_lost_its_missing_codes_gets_a_serious_notice(tmp_path):
    labels = {1: "A", 2: "B*", 3: "C"}
    for country, missing_labels in {40: {9: "Omitted or invalid"}, 792: {}}.items():
        items = dict.fromkeys(["ME72001", "ME72002", "ME72003"], labels | missing_labels)
        design = official_files.make_iea_design(country, "BSMMAT01")
        official_files.write_spss_file(tmp_path / f"{country}.sav", design, items)
    study = load_responses(tmp_path / "*.sav", preset="timss", domain="mathematics")
    (notice,) = (notice for notice in study.notices if "marked as omitted" in notice.text)
    assert (notice.severity, notice.groups) == ("serious", ("792",))
    assert notice.text.startswith("No response of 792 is marked")

"""`init` on files of several cycles, which must never be pooled."""

from pathlib import Path

import pandas as pd
import pytest

from multiverse.data.presets.definitions import PRESETS
from tests.data import official_files
from tests.data.cli_runner import load_spec_study, run_command
from tests.data.study_factory import get_item_responses, get_load_error, make_students, repeat_values

pytestmark = pytest.mark.usefixtures("empty_working_directory")


LINK_ITEMS = dict.fromkeys(["ME72001", "ME72002", "ME72003"], official_files.IEA_CHOICE_LABELS)


def write_timss_cycle(name, country, items=LINK_ITEMS):
    Path(name).parent.mkdir(exist_ok=True)
    return str(
        official_files.write_spss_file(name, official_files.make_iea_design(country, "BSMMAT01"), items)
    )


def load_groups(file="spec.yaml"):
    return [(cycle.name, *cycle.countries) for cycle in load_spec_study(file).cycles]


LATER_ITEMS = LINK_ITEMS | {"ME82001": official_files.IEA_CHOICE_LABELS}


@pytest.mark.parametrize(
    ("preset", "name", "year"),
    [
        ("timss", "BSAAUTM3.SAV", "2003"),
        ("timss", "TIMSS19_bsaturm7.rda", "2019"),
        ("timss", "asaad7m8.rdata", "2023"),
        ("timss", "asaautb1.sav", "2011"),
        ("timss", "bsaturb7.sav", "2019"),
        ("pirls", "asaautb1.sav", "2011"),
        ("pirls", "asaauta5.sav", "2021"),
        ("piaac", "prgbelp1.csv", "2012"),
        ("timss", "bsaautm9.sav", None),
        ("timss", "absaautm8.sav", None),
        ("pirls", "ASAAUTR5.sav", "2021"),
        ("icils", "BSGDEUI2.sav", "2018"),
        ("pisa2000", "intcogn_v4.txt", "2000"),
        ("pisa2000", "INT_stui_2003_v2.txt", "2003"),
        ("pisa2000", "INT_cogn_2003_v2.txt", "2003"),
        ("pisa2000", "INT_Cogn06_T_Dec07.txt", "2006"),
        ("pisa2000", "INT_STQ09_DEC11.txt", "2009"),
        ("pisa2000", "INT_COG12_DEC03.txt", "2012"),
        ("pisa2015", "CY6_MS_CMB_STU_COG.sav", "2015"),
        ("pisa2015", "CY07_MSU_STU_QQQ.sav", "2018"),
        ("pisa2015", "CY08MSP_STU_COG.SAV", "2022"),
    ],
)
def test_cycle_is_parsed_from_official_file_name(preset, name, year):
    assert PRESETS[preset].parse_cycle_year(name) == year


@pytest.mark.parametrize("names", [("bsaautm8.sav", "bsanzlm7.sav"), ("T2023/a.sav", "T2019/a.sav")])
def test_cycles_are_split_by_path_without_a_common_country(names):
    run_command("init", write_timss_cycle(names[0], 40), write_timss_cycle(names[1], 554))
    assert load_groups() == [("2019", "554"), ("2023", "40")]


def test_unknown_cycles_are_rejected_unless_specified():
    files = write_timss_cycle("old.sav", 40), write_timss_cycle("new.sav", 554, LATER_ITEMS)
    assert "may be of different cycles" in run_command("init", *files, expected_exit_code=2)
    assert "nothing tells that of old.sav" in run_command(
        "init",
        files[0],
        write_timss_cycle("bsaautm7.sav", 40),
        write_timss_cycle("bsaautm8.sav", 40),
        expected_exit_code=2,
    )
    assert not Path("spec.yaml").exists()
    run_command("init", "--cycle", "spring=old.sav", "--cycle", "autumn=new.sav")
    assert load_groups() == [("spring", "40"), ("autumn", "554")]
    run_command("init", "--cycle", "2019=???.sav", "--out", "one.yaml")
    assert load_groups("one.yaml") == [("all", "40", "554")]
    assert "in the cycles 1 and 2" in run_command(
        "init", "--cycle", "1=old.sav", "--cycle", "2=o*", expected_exit_code=2
    )
    assert "before or after new.sav" in run_command(
        "init", "new.sav", "--cycle", "old=old.sav", expected_exit_code=2
    )
    assert "--cycle" in run_command("init", "--cycle", "a/b=old.sav", expected_exit_code=2)


def test_cycles_use_their_own_labels_and_changed_items_are_unlinked():
    moved_key = official_files.IEA_CHOICE_LABELS | {2: "B", 3: "C*"}
    changed = LINK_ITEMS | {"ME72002": moved_key, "ME72003": official_files.IEA_CONSTRUCTED_LABELS}
    files = (
        write_timss_cycle("bsaautm6.sav", 40),
        write_timss_cycle("bsaautm7.sav", 40, changed),
        write_timss_cycle("bsaautm8.sav", 40, changed),
    )
    assert "changed, so the name ends in _2019: ME72003" in run_command("init", *files)
    study = load_spec_study()
    assert [get_item_responses(study, "ME72002", cycle)[:4] for cycle in (0, 1)] == [
        [0, 1, 0, 0],
        [0, 0, 1, 0],
    ]
    last_items = [study.items.names[cycle.items[-1]] for cycle in study.cycles]
    assert last_items == ["ME72003", "ME72003_2019", "ME72003_2019"]


def test_pisa_cycles_have_separate_presets_and_student_files(tmp_path):
    official_files.write_pisa2006_files(tmp_path)
    cognitive, _ = official_files.write_pisa2022_files(tmp_path)
    assert "No file of 2022 has science items" in run_command(
        "init", "*", "--domain", "science", expected_exit_code=2
    )
    design = {"CNT": "URY", "CNTSTUID": range(57800000, 57800040)}
    official_files.write_spss_file(
        cognitive, design, dict.fromkeys(["CS114Q03S", "CS131Q02S"], official_files.PISA_SCORED_LABELS)
    )
    run_command("init", "*", "--domain", "science")
    study = load_spec_study()
    assert load_groups() == [("2006", "URY"), ("2022", "URY")]
    assert study.items.names == ("S114Q03", "S131Q02")
    assert [cycle.replicates.factors.shape[1] for cycle in study.cycles] == [2, 4]


def test_files_of_two_studies_are_rejected(shared):
    files = write_timss_cycle("a.sav", 40), shared / "data/official/icils2018"
    assert "ICILS, TIMSS" in run_command("init", *files, expected_exit_code=2)


def test_generic_tables_are_split_by_year_or_pooled_with_a_comment():
    for name, country in {"a_2019.csv": "A", "a_2023.csv": "A", "b.csv": "B"}.items():
        make_students([country]).to_csv(name, index=False)
    run_command("init", "a_*.csv")
    assert load_groups() == [("2019", "A"), ("2023", "A")]
    assert "nothing tells that of b.csv" in run_command(
        "init", "a_*.csv", "b.csv", "--out", "x", expected_exit_code=2
    )
    assert "ONE cycle" in run_command("init", "a_2019.csv", "b.csv", "--out", "y")


def test_year_in_file_name_does_not_override_cycle_column():
    for name, country in {"a_saved_2021.csv": "A", "b_saved_2022.csv": "B"}.items():
        make_students([country]).assign(year=[2015, 2018] * 10).to_csv(name, index=False)
    run_command("init", "?_saved*.csv")
    assert load_groups() == [("2015", "A", "B"), ("2018", "A", "B")]
    run_command("init", "--cycle", "1=a_saved*", "--cycle", "2=b_saved*", "--out", "stated.yaml")
    assert load_groups("stated.yaml") == [("1", "A"), ("2", "B")]


def test_converted_official_files_keep_their_cycles():
    for name, country in {"bsaautm7.csv": 40, "bsanzlm8.csv": 554}.items():
        scores = {"ME72001": repeat_values([0, 1]), "ME72002": repeat_values([0, 1, 1])}
        pd.DataFrame(official_files.make_iea_design(country, "BSMMAT01") | scores).to_csv(name, index=False)
    pd.DataFrame({"item": list(scores)}).to_csv("items.csv", index=False)
    run_command("init", "*.csv")
    assert load_groups() == [("2019", "40"), ("2023", "554")]


def test_spec_cannot_pool_official_files_of_two_cycles():
    files = [write_timss_cycle("bsaautm8.sav", 40), write_timss_cycle("bsanzlm7.sav", 554)]
    message = get_load_error(files, preset="timss", domain="mathematics")
    assert "bsanzlm7.sav is of 2019, bsaautm8.sav is of 2023" in message


def test_real_timss_files_of_two_cycles(official):
    run_command("init", official / "timss2023_grade8/*", official / "timss2019_turkey_grade8/*")
    study = load_spec_study()
    groups = [(cycle.name, *cycle.countries) for cycle in study.cycles]
    assert groups == [("2019", "792"), ("2023", "40", "554")]
    assert len(set(study.cycles[0].items) & set(study.cycles[1].items)) > 80

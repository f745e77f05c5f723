"""`init`, from data files to a spec that runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.data.examples import list_example_specs
from multiverse.data.loading import load_study
from multiverse.data.simulation import simulate
from multiverse.spec.requests import EstimationRequest
from tests.data import official_files
from tests.data.cli_runner import load_spec_study, run_command
from tests.data.study_factory import ITEMS, get_item_responses, load_responses, make_students, repeat_values

pytestmark = pytest.mark.usefixtures("empty_working_directory")


def test_init_infers_design_codes_and_items_of_generic_table():
    simulated = simulate(cycles=2, students=200, replicates="fay")
    simulated.responses.assign(sex=repeat_values([0, 1], 2400)).to_csv("my data: 1.csv", index=False)
    output = run_command("init", "my data: 1.csv", "--out", "drafts/a.yaml")
    study, expected = (
        load_spec_study("drafts/a.yaml"),
        load_study(simulated.data_spec(), Path(), EstimationRequest()),
    )
    assert (study.items.names, study.items.units) == (expected.items.names, expected.items.units)
    assert np.array_equal(study.cycles[1].responses, expected.cycles[1].responses)
    assert np.array_equal(study.cycles[1].replicates.factors, expected.cycles[1].replicates.factors)
    assert "GUESS" in output
    assert "sex" in output


def test_init_accepts_long_layout_item_table_and_encoding():
    wide = make_students(["AAA", "ÅLA"]).assign(id=range(40), I1=repeat_values([1, 2, 3]))
    wide.melt(["country", "weight", "id"], ITEMS, "item", "response").to_csv(
        "a.csv", index=False, encoding="cp1252"
    )
    pd.DataFrame({"item": ITEMS, "key": [2] + [None] * 5}).to_csv("items.csv", index=False)
    assert "`encoding`" in run_command("init", "a.csv", "items.csv", expected_exit_code=2)
    run_command("init", "a.csv", "items.csv", "--encoding", "cp1252")
    assert get_item_responses(load_spec_study(), "I1") == repeat_values([0, 1, 0])


def test_init_detects_official_files_and_writes_their_scoring(tmp_path):
    files = [
        official_files.write_timss_file(tmp_path / f"bsa{country}.sav", country) for country in (40, 554)
    ]
    assert "parts of derived items" in run_command("init", "*.sav")
    assert pd.read_csv("spec_items.csv")["scores"][:2].tolist() == ["1,3,4=0; 2=1", "79=0; 10=1; 20=2"]
    expected = load_responses(files, preset="timss", domain="mathematics").cycles[0]
    assert np.array_equal(load_spec_study().cycles[0].responses, expected.responses)


def test_init_pairs_text_files_with_syntax_and_joins_weights(tmp_path):
    official_files.write_pisa2006_files(tmp_path)
    run_command("init", "*.txt", "--domain", "science")
    assert load_spec_study().cycles[0].weights.tolist() == [2] * 40
    assert "UNWEIGHTED" in run_command("init", "*Cogn*.txt", "--domain", "science", "--out", "alone")
    assert load_spec_study("alone/spec.yaml").cycles[0].weights.tolist() == [1] * 40


def test_init_selects_the_paper_mode_if_no_student_used_a_computer(tmp_path):
    design = {"CNT": "ALB", "CNTSCHID": repeat_values([1, 2]), "CNTSTUID": range(40), "ADMINMODE": 1}
    items = dict.fromkeys(["CR055Q01S", "PR055Q01S"], official_files.PISA_SCORED_LABELS)
    official_files.write_spss_file(
        tmp_path / "a.sav", design, items | {"R055Q02": official_files.PISA_CODED_LABELS}
    )
    run_command("init", "a.sav")
    assert load_spec_study().items.columns["column"] == ("PR055Q01S", "R055Q02")


def test_init_names_the_paper_countries_that_it_leaves_out(tmp_path):
    design = {"CNT": ["NOR"] * 30 + ["ALB"] * 10, "CNTSCHID": repeat_values([1, 2]), "CNTSTUID": range(40)}
    items = dict.fromkeys(["CR055Q01S", "PR055Q01S", "CR067Q01S"], official_files.PISA_SCORED_LABELS)
    official_files.write_spss_file(tmp_path / "a.sav", design | {"ADMINMODE": [2] * 30 + [1] * 10}, items)
    assert "ON PAPER, in ALB." in run_command("init", "a.sav")
    assert load_spec_study().cycles[0].countries == ("NOR",)


def test_init_joins_student_and_home_files(tmp_path):
    official_files.write_timss_file(tmp_path / "asaautm8.sav")
    for name, column, student_count in (("asgautm8.sav", "ASBG01", 40), ("ashautm8.sav", "ASBH01", 30)):
        design = {"IDCNTRY": 40, "IDSTUD": range(student_count), column: repeat_values([1, 2], student_count)}
        official_files.write_spss_file(tmp_path / name, design, {})
    assert "join: {file: [asgautm8.sav, ashautm8.sav]" in run_command("init", "*.sav")


def test_labels_are_escaped_against_formulas(tmp_path):
    items = dict.fromkeys(["ME72001", "ME72002"], official_files.IEA_CHOICE_LABELS)
    official_files.write_spss_file(
        tmp_path / "a.sav", official_files.make_iea_design(40, "BSMMAT01"), items, {"ME72001": "=1+1"}
    )
    run_command("init", "a.sav")
    assert pd.read_csv("spec_items.csv")["label"][0] == "'=1+1"


def test_init_never_overwrites_and_reports_invalid_draft():
    make_students().assign(weight=-1).to_csv("a.csv", index=False)
    Path("spec_items.csv").write_text("mine")
    assert "Nothing was written" in run_command("init", "a.csv", expected_exit_code=2)
    assert Path("spec_items.csv").read_text() == "mine"
    assert not Path("spec.yaml").exists()
    assert "does not run yet" in run_command("init", "a.csv", "--out", "b.yaml", expected_exit_code=2)


def test_init_copies_bundled_specs():
    run_command("init", "--example", "--out", "all")
    assert {file.stem for file in Path("all").iterdir()} == set(list_example_specs()) > {"pisa2006_reading"}
    run_command("init", "--example", "simulated_trend")
    assert len(load_spec_study("simulated_trend.yaml").cycles) == 3
    assert "Did you mean 'simulated_trend'" in run_command(
        "init", "--example", "simulated", expected_exit_code=2
    )


@pytest.mark.parametrize(
    ("directory", "country"), [("pisa2006_uruguay", "URY"), ("piaac_belgium", "Belgium")]
)
def test_init_then_run_on_official_files(shared, directory, country):
    run_command("init", shared / "data/official" / directory)
    results = multiverse.run("spec.yaml", report=False)
    assert (results.universes["status"] == "ok").all()
    assert set(results.estimates["country"]) == {country}


def test_timss_gap_agrees_with_official_plausible_values(shared):
    run_command("init", shared / "data/official/timss2023_grade8/*")
    with Path("spec.yaml").open("a") as file:
        file.write("errors: []\n")
    estimates = multiverse.run("spec.yaml").estimates
    table = estimates.pivot(index="universe", columns=["statistic", "country"], values="estimate")
    gaps = (table["mean"]["AUT"] - table["mean"]["NZL"]) / np.sqrt((table["sd"] ** 2).mean(axis=1))
    assert np.abs(gaps - 0.31).max() < 0.05

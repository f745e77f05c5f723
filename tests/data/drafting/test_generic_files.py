"""`init` on plain tables: weights, domains, raw and scored columns, and a single country."""

import numpy as np
import pandas as pd
import pytest

import multiverse
from tests.data.cli_runner import load_spec_study, run_command
from tests.data.presets.real_files import read_exclusions
from tests.data.study_factory import ITEMS, make_students

pytestmark = pytest.mark.usefixtures("empty_working_directory")


@pytest.mark.parametrize("name", ["studwgt", "Final Weight", "wt_student"])
def test_student_weight_is_found_by_its_name(name):
    students = make_students().assign(senwgt=lambda frame: frame["weight"] / 3)
    students.rename(columns={"weight": name}).to_csv("a.csv", index=False)
    run_command("init", "a.csv")
    assert load_spec_study().cycles[0].weights.tolist() == students["weight"].tolist()


def test_unknown_weights_are_listed_but_not_used():
    make_students().rename(columns={"weight": "senwgt"}).to_csv("a.csv", index=False)
    assert "one of senwgt" in run_command("init", "a.csv")
    assert (load_spec_study().cycles[0].weights == 1).all()


def test_several_domains_are_reported_and_can_be_selected():
    make_students(items=[f"{domain}{number}" for domain in ("M", "read_") for number in range(3)]).to_csv(
        "a.csv", index=False
    )
    assert "SEVERAL DOMAINS" in run_command("init", "a.csv", "--out", "pooled")
    assert "SEVERAL DOMAINS" not in run_command("init", "a.csv", "--domain", "reading")
    assert load_spec_study().items.names == ("read_0", "read_1", "read_2")
    assert read_exclusions()["M0"] == "not named like an item of reading"


def test_raw_answers_are_never_pooled_with_their_scores():
    students = make_students(group_size=200)
    options = np.random.default_rng(1).integers(4, size=400)
    students.assign(answer=options, I1=(options == 2).astype(int), I2_raw=options[::-1]).to_csv(
        "a.csv", index=False
    )
    run_command("init", "a.csv")
    assert load_spec_study().items.names == tuple(ITEMS)
    assert read_exclusions().to_dict() == {
        "answer": "I1 is a recode of answer",
        "I2_raw": "by its name, the raw form of I2",
    }


def test_copy_that_marks_omissions_is_kept(shared):
    run_command("init", shared / "cases/raw-and-scored-twins/responses.csv")
    assert load_spec_study().items.names == tuple(f"Q{number:02}" for number in range(1, 13))
    assert read_exclusions()["Q01s"] == "Q01s is identical to Q01"


def test_cp1252_file_is_rejected_with_the_option_that_reads_it(shared):
    file = shared / "cases/excel-windows-encodings/cp1252.csv"
    assert "--encoding cp1252" in run_command("init", file, expected_exit_code=2)
    run_command("init", file, "--encoding", "cp1252")


def test_table_without_countries_is_one_country(shared):
    assert "ONE COUNTRY" in run_command("init", shared / "data/official/pisa2018_canada_times")
    results = multiverse.run("spec.yaml", report=False)
    assert (results.universes["status"] == "ok").all()
    assert len(pd.read_csv("spec_items.csv")) == 12


def test_possible_country_column_is_not_pooled_silently():
    make_students().rename(columns={"country": "land"}).to_csv("a.csv", index=False)
    assert "--country" in run_command("init", "a.csv", expected_exit_code=2)
    run_command("init", "a.csv", "--country", "none")
    assert load_spec_study().cycles[0].countries == ("all",)

"""The ICILS preset on the IEA's files of 2013, 2018 and 2023, against their codebooks."""

import re

import numpy as np
import pandas as pd
import pytest

from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED
from tests.data.cli_runner import load_spec_study, run_command
from tests.data.presets.real_files import get_item_names, read_exclusions, read_sheet
from tests.data.study_factory import get_item_responses, has_notice, load_responses

RESPONSE_BY_CODE = {7: NOT_REACHED, 8: NOT_ADMINISTERED, 9: OMITTED}


def read_prepared_responses(file, study):
    prepared = pd.read_parquet(file, filters=[("CNTRY", "in", ["DEU", "DNK"])])
    responses = prepared[list(study.items.names)].replace(RESPONSE_BY_CODE).fillna(NOT_ADMINISTERED)
    return prepared, responses.to_numpy(int).T


def test_2013_files_reproduce_prepared_data(official, shared):
    study = load_responses(official / "icils2013/*.sav", preset="icils")
    prepared, expected = read_prepared_responses(shared / "data/icils2013.parquet", study)
    assert set(study.items.names) == set(prepared.filter(regex="^C1"))
    # The prepared data recode two link items to their scoring in 2023.
    assert (study.cycles[0].responses != expected).any(axis=1).sum() == 2
    assert study.cycles[0].weights.tolist() == prepared["TOTWGTS"].tolist()


def test_2023_files_give_the_scaled_variables_of_the_codebook(official, shared):
    study = load_responses(
        [official / f"icils2023/BSG{name}I3.Rdata" for name in ("DEU", "DNK")], preset="icils"
    )
    variables = read_sheet(official / "icils2023/codebook.xlsx", "BSGI3")["Variable"]
    assert {f"{name}_S" for name in study.items.names} == set(variables[variables.str.fullmatch(r"C\w+_S")])
    _, expected = read_prepared_responses(shared / "data/icils2023.parquet", study)
    assert np.array_equal(study.cycles[0].responses, expected)


def test_2018_draft_takes_or_lists_every_achievement_variable(official):
    run_command("init", official / "icils2018")
    codebook = read_sheet(official / "icils2018/codebook.xlsx", "BSGI2")
    variables = set(codebook.query("Domain == 'Achievement Variables'")["Variable"])
    columns, reasons = set(pd.read_csv("spec_items.csv")["column"]), read_exclusions()
    assert columns <= variables <= columns | set(reasons.index)
    study = load_spec_study()
    assert len(get_item_names(study)) == 76
    # The file codes 193 omissions of this task as omitted in C2G09C, but as not reached in C2G09D.
    counts = [get_item_responses(study, "C2G09D").count(code) for code in (OMITTED, NOT_REACHED)]
    assert counts == [193, 2]
    assert has_notice(study, "count as omitted")
    assert {"C1B08ZZ", "C1S06ZMZ"} <= columns
    assert reasons["C1B08AA"] == "parts of derived items"
    # Its options are coded from 0, like scores.
    assert "no key" in reasons["C2R03ZM"]
    assert "fewer than two scores" in reasons["C2R11CC"]


@pytest.mark.parametrize(
    ("year", "link_count", "unlinked_item"), [(2013, 23, "C1S08D"), (2018, 41, "C2G01Z")]
)
def test_earlier_cycles_link_to_2023_by_unchanged_items(official, year, link_count, unlinked_item):
    run_command("init", official / f"icils{year}", official / "icils2023")
    study = load_spec_study()
    assert [cycle.name for cycle in study.cycles] == [str(year), "2023"]
    assert len(get_item_names(study, 0) & get_item_names(study, 1)) == link_count
    assert f"{unlinked_item}_2023" in study.items.names
    assert re.search("highest score .* changed", read_exclusions("link")[unlinked_item])

"""`data.background`, and the variables that the presets define."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

import multiverse
from multiverse.data.formats.source import Source
from multiverse.data.named_variables import read_named_variable, resolve_named_variables
from multiverse.errors import DataError
from multiverse.spec.schema.data import CycleSpec
from tests.data.presets.real_files import open_source
from tests.data.study_factory import (
    ITEMS,
    NO_ERRORS,
    get_load_error,
    load_responses,
    make_students,
    repeat_values,
)

SEX_REQUEST = replace(NO_ERRORS, background_columns=("SEX",))
SEX_BY_CYCLE = {
    2009: {"column": "old", "levels": {1: "girls", 2: "boys"}},
    2015: {"column": "new", "levels": {1: "girls", 0: "boys"}},
}


def make_cycle_keys(layout):
    first = make_students().assign(old=repeat_values([1, 2, 9, 1]), year=2009)
    second = make_students(seed=1).assign(new=repeat_values([0, 1, 1, None]), year=2015)
    if layout == "column":
        return {"responses": pd.concat([first, second], ignore_index=True), "cycle": "year"}
    return {"responses": None, "cycles": {"2009": {"responses": first}, "2015": {"responses": second}}}


def read_variables(source, preset, cycle_name="all", requested_names=(), **keys):
    spec = CycleSpec(preset=preset, **keys)
    variables = resolve_named_variables(source, spec, cycle_name, requested_names, include_unrequested=True)
    columns = [column.column for variable in variables.values() for column in variable.columns.values()]
    chunk = pd.concat(source.iter_chunks(columns, ()))
    return {
        name: read_named_variable(source, chunk, variable, {}, None) for name, variable in variables.items()
    }


def make_source(labels=frozendict(), **columns):
    return Source("students.csv", tuple(columns), lambda *_: iter([pd.DataFrame(columns)]), labels)


@pytest.mark.parametrize("layout", ["files", "column"])
def test_one_name_covers_columns_and_codes_that_differ_between_cycles(layout):
    study = load_responses(request=SEX_REQUEST, background={"sex": SEX_BY_CYCLE}, **make_cycle_keys(layout))
    first, second = (cycle.background["SEX"] for cycle in study.cycles)
    assert first.levels == second.levels == ("boys", "girls")
    assert (first.codes[:4].tolist(), second.codes[:4].tolist()) == ([1, 0, -1, 1], [0, 1, 1, -1])


@pytest.mark.parametrize("layout", ["files", "column"])
@pytest.mark.parametrize("missing_key", ["sex", "old"])
def test_missing_codes_are_declared_by_either_name(layout, missing_key):
    keys = {"background": {"sex": {2009: "old", 2015: "new"}}, "missing": {missing_key: 9}}
    variable = (
        load_responses(request=SEX_REQUEST, **keys, **make_cycle_keys(layout)).cycles[0].background["SEX"]
    )
    np.testing.assert_array_equal(variable.numbers[:4], [1, 2, np.nan, 1])


@pytest.mark.parametrize("layout", ["files", "column"])
@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({2009: "old"}, "none for the cycle '2015'"),
        ({2009: "old", 2015: "new", 2051: "new"}, "names '2051', which is no cycle"),
        ({2009: "olt", 2015: "new"}, "no column 'olt', which `background.sex` needs"),
    ],
)
def test_a_wrong_definition_is_reported(layout, definition, message):
    assert message in get_load_error(
        request=SEX_REQUEST, background={"sex": definition}, **make_cycle_keys(layout)
    )


@pytest.mark.parametrize(
    "background", [{"a b": "x"}, {"a": "x", "A": "y"}, {"a": [1]}, {"a": {"levels": {1: "x"}}}]
)
def test_an_invalid_definition_is_rejected(background):
    with pytest.raises(ValidationError):
        CycleSpec(background=background)


def test_a_declared_column_is_never_an_item():
    study = load_responses(
        make_students().assign(IMMIG=repeat_values([0, 1])), background={"migrant": "IMMIG"}
    )
    assert "IMMIG" not in study.items.names


def test_an_unlabelled_pisa_file_needs_a_year_and_loses_its_missing_codes():
    source = make_source(ST04Q01=[1, 2, 9], ST22Q01=[1, 6, 8], ST28Q01=[2, 3, 7], ESCS=[-1.5, 9997, 999])
    variables = read_variables(source, "pisa2000", "2009")
    assert variables["sex"].tolist() == ["girls", "boys", None]
    assert variables["books"].tolist() == ["0 to 10", "over 500", None]
    np.testing.assert_array_equal(variables["escs"], [-1.5, np.nan, np.nan])
    assert read_variables(source, "pisa2000", "2012")["books"].tolist() == ["11 to 25", "26 to 100", None]
    assert list(read_variables(source, "pisa2000")) == ["escs"]
    with pytest.raises(DataError, match="cannot identify it in students"):
        read_variables(source, "pisa2000", requested_names=["books"])


def test_labels_override_codes_and_the_spec_overrides_the_preset():
    labels = {"ST004D01T": {"1": "Male", "2": "Female"}}
    source = make_source(labels, ST004D01T=[1, 2, 2], ST255Q01JA=[1, 2, 7], ESCS=[0.5, 1, 2], SES=[3, 4, 5])
    variables = read_variables(source, "pisa2015")
    assert variables["sex"].tolist() == ["boys", "girls", "girls"]
    assert variables["books"].tolist() == ["0 to 10", "0 to 10", "over 500"]
    variables = read_variables(source, "pisa2015", background={"ESCS": "SES", "books": None})
    assert list(variables) == ["sex", "escs"] and variables["escs"].tolist() == [3, 4, 5]
    assert read_variables(make_source(ITSEX=[1, 2], Sex=["f", "m"]), "timss")["sex"].tolist() == ["f", "m"]


# The counts of girls, of students with up to 10 books, and of students whose books are unknown.
@pytest.mark.parametrize(
    ("preset", "path", "expected_counts"),
    [
        ("pisa2000", "pisa2006_uruguay/pisa_2006_student.rds", (2567, 1060, 159)),
        ("pisa2000", "pisa_turkey/PISA_STU_2009.rda", (2445, 1170, 69)),
        ("pisa2000", "pisa_turkey/PISA_STU_2012.rda", (2370, 1300, 90)),
        ("pisa2015", "pisa_turkey/PISA_STU_2015.rda", (2938, 1486, 72)),
        ("timss", "timss2019_turkey_grade8/TIMSS19_bsgturm7.rda", (2012, 633, 44)),
        ("icils", "icils2013/BSGDNKI1.sav", (862, 145, 27)),
        ("icils", "icils2018/BSGDNWI2.sav", (983, 143, 334)),
        ("icils", "icils2023/BSGDNWI3.Rdata", (1295, 315, 370)),
        ("piaac", "piaac_belgium/bel.rda", (2763, 1280, 511)),
    ],
)
def test_official_files_have_common_levels(shared, preset, path, expected_counts):
    source = open_source(shared / "data/official" / path)
    variables = read_variables(source, preset)
    sex, books = variables["sex"], variables["books"]
    assert (
        sex.isin(["girls", "women"]).sum(),
        books.eq("0 to 10").sum(),
        books.isna().sum(),
    ) == expected_counts
    assert books.nunique() == (5 if preset in ("timss", "icils") else 6)
    if preset != "piaac":
        assert variables["escs"].abs().max() < 15 and variables["escs"].notna().mean() > 0.75


def test_official_results_by_a_named_variable_include_students_without_responses():
    students = make_students(group_size=60).assign(id=range(120), code=repeat_values([1, 2], 120))
    students = students.assign(PV1=students["id"] ** 2 / 20, PV2=students["id"] ** 2 / 21)
    data = {
        "responses": students.loc[students["id"] % 60 < 40, ["country", "id", *ITEMS]],
        "join": {"file": students.drop(columns=ITEMS), "keys": "id"},
        "country": "country",
        "weight": "weight",
        "background": {"sex": "code"},
    }
    by_name, by_column = (
        multiverse.official({"data": data, "by": by, "official": {"plausible_values": "PV*"}})
        for by in ("sex", "code")
    )
    np.testing.assert_allclose(by_name["estimate"], by_column["estimate"])

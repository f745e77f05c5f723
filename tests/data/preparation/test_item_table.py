"""Item tables and item selection."""

import pandas as pd
import pytest

from tests.data.study_factory import (
    ITEMS,
    get_item_responses,
    get_load_error,
    has_notice,
    load_fingerprints,
    load_responses,
    make_students,
    repeat_values,
)


def make_item_table(**first_item):
    return pd.DataFrame([{"item": "I1"} | first_item, *({"item": item} for item in ITEMS[1:])])


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        ({"item": ["I1", "i1"]}, "more than once"),
        ({"item": ITEMS, "format": "essay"}, "mc or cr"),
        ({"item": ITEMS, "max_score": 1.5}, "whole number"),
        ({"name": ITEMS}, "no column 'item'"),
        ({"item": ["X1", "X2"]}, "none of the items"),
        ({"item": [*ITEMS, "school"]}, "as an item and as something else"),
    ],
)
def test_invalid_item_tables_are_rejected(table, expected_message):
    assert expected_message in get_load_error(make_students(), items=pd.DataFrame(table), school="school")


def test_pattern_excludes_design_columns_and_other_case():
    frame = make_students().rename(columns={"school": "IDSCHOOL"}).assign(immigrant=repeat_values([0, 1]))
    assert list(load_responses(frame, school="IDSCHOOL").items.names) == ITEMS


def test_item_absent_from_all_cycles_is_reported():
    assert has_notice(
        load_responses(make_students(), items=pd.DataFrame({"item": [*ITEMS, "I77"]})), "I77", "no column"
    )


def test_link_item_may_have_cycle_specific_column():
    late = make_students(seed=1)
    cycles = {2006: {"responses": make_students()}, 2009: {"responses": late.rename(columns={"I1": "NEW1"})}}
    study = load_responses(None, cycles=cycles, items=make_item_table(column_2009="NEW1"))
    assert list(study.items.names) == ITEMS
    assert get_item_responses(study, "I1", cycle_index=1) == late["I1"].tolist()


def test_cycles_must_agree_on_item_attributes():
    cycles = {name: {"responses": make_students(), "items": make_item_table(unit=name)} for name in "ab"}
    assert "disagree on `unit` of I1" in get_load_error(None, cycles=cycles)


def test_manually_formatted_item_table_is_read(tmp_path):
    clean = pd.DataFrame({"item": ITEMS, "unit": "U1", "format": "mc", "max_score": 1, "options": None})
    lines = ["\ufeffMy items;;;;", "", " Item ;UNIT;Format;Max score;options", ";;;;"]
    (tmp_path / "items.csv").write_text(
        "\n".join([*lines, *(f"{item} ;U1;MC;1,0;NA" for item in ITEMS)]), "utf-8"
    )
    assert load_fingerprints(make_students(), items=tmp_path / "items.csv") == load_fingerprints(
        make_students(), items=clean
    )

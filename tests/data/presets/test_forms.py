"""Items whose forms are in several columns."""

import numpy as np
import pandas as pd

from multiverse.data.presets.forms import merge_form_rows
from multiverse.data.study import OMITTED
from tests.data.study_factory import get_item_responses, get_load_error, load_responses, make_students

ITEM_TABLE = pd.DataFrame({"item": ["A", "I3"], "column": ["I1|I2", ""]})


def test_student_gets_the_value_of_the_administered_form():
    forms = {"I1": [1, 8, np.nan, 9, 9] * 8, "I2": [8, 0, 9, np.nan, 1] * 8}
    codes = {"omitted": 9, "not_administered": 8}
    study = load_responses(make_students().assign(**forms), items=ITEM_TABLE, codes=codes)
    assert get_item_responses(study, "A") == [1, 0, OMITTED, OMITTED, 1] * 8


def test_columns_that_students_answer_together_are_rejected():
    assert "40 student(s) answered more than one of I1, I2" in get_load_error(
        make_students(), items=ITEM_TABLE
    )


def test_forms_with_different_keys_stay_separate_items():
    rows = [{"item": "A", "column": column} for column in ("P", "E")]
    labels = {"P": {"1": "A*", "2": "B"}, "E": {"1": "A", "2": "B*"}}
    assert [row["item"] for row in merge_form_rows(rows, labels)] == ["A", "A_E"]
    assert merge_form_rows(rows, labels | {"E": labels["P"]}) == [{"item": "A", "column": "P|E"}]

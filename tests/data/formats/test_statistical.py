"""Special missing values, user-missing codes and format catalogs of SAS, Stata and SPSS."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat

from multiverse.data.formats import statistical
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED
from tests.data.study_factory import get_item_responses, get_load_error, load_responses

FRAME = pd.DataFrame({"country": "AAA", "weight": 1.0, "I1": [1, 2, 9, 3, np.nan], "I2": [0, 1, 0, 1, 1]})


def test_catalog_label_of_system_missing_does_not_make_items_omitted(tmp_path, monkeypatch):
    # pyreadstat cannot write a catalog. It returns `.` under the key NaN, and `.M` under "M".
    labels = {np.nan: "Missing", 0.0: "No credit", 1.0: "Full credit"}
    labels |= {"M": "No Response", "R": "Not Reached", "N": "Not Applicable"}
    catalog = SimpleNamespace(value_labels={"SCORED": labels})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path, encoding: (None, catalog))
    read_file = statistical._READERS[".sas7bdat"]

    def read_with_format(*arguments, **options):
        frame, metadata = read_file(*arguments, **options)
        metadata.variable_to_label = {"I1": "SCORED"}
        return frame, metadata

    monkeypatch.setitem(statistical._READERS, ".sas7bdat", read_with_format)
    (tmp_path / "a.sas7bcat").touch()
    path = Path(__file__).parent / "fixtures/special_missing.sas7bdat"
    study = load_responses(path, control=tmp_path / "a.sas7bcat")
    assert get_item_responses(study, "I1") == [0, 1, OMITTED, NOT_REACHED, NOT_ADMINISTERED, 1]


def test_special_missing_value_is_not_the_option_of_its_letter(tmp_path):
    frame = FRAME.assign(I1=[1.0, 2.0, "a", 3.0, np.nan])
    pyreadstat.write_dta(frame, tmp_path / "a.dta", missing_user_values={"I1": ["a"]})
    items = pd.DataFrame({"item": ["I1", "I2"], "key": ["A", ""], "options": ["4", ""]})
    assert "The value '.a'" in get_load_error(tmp_path / "a.dta", items=items)
    study = load_responses(tmp_path / "a.dta", items=items, codes={"omitted": ".a"})
    assert get_item_responses(study, "I1") == [1, 0, OMITTED, 0, NOT_ADMINISTERED]


def test_user_missing_code_with_an_unknown_label_is_not_an_option(tmp_path):
    labels = {"I1": {1: "Yes", 2: "No*", 3: "Skipped", 9: "Omitted"}}
    pyreadstat.write_sav(
        FRAME, tmp_path / "a.sav", variable_value_labels=labels, missing_ranges={"I1": [3, 9]}
    )
    assert "The value '3'" in get_load_error(tmp_path / "a.sav")
    study = load_responses(tmp_path / "a.sav", codes={"not_reached": 3})
    assert get_item_responses(study, "I1") == [0, 1, OMITTED, NOT_REACHED, NOT_ADMINISTERED]

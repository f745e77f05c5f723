"""Unlabelled numbers inside a file's user-missing interval."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from tests.data.formats.r_writer import Vector, make_frame, write_rds
from tests.data.study_factory import NO_ERRORS, load_responses, make_students, repeat_values


def write_spss_file(directory, table, bounds):
    ranges = {"ses": [dict(zip(("lo", "hi"), bounds, strict=True))]}
    pyreadstat.write_sav(table, directory / "students.sav", missing_ranges=ranges)
    return directory / "students.sav"


def write_haven_file(directory, table, bounds):
    ses = Vector(table["ses"].to_numpy(), {"na_range": np.array(bounds)})
    return write_rds(directory / "students.rds", make_frame(id=table["id"].to_numpy(np.int32), ses=ses))


@pytest.mark.parametrize("write_file", [write_spss_file, write_haven_file])
@pytest.mark.parametrize(("bounds", "code"), [((-np.inf, -1.0), -4.0), ((9.95, 9.99), 9.97)])
def test_number_inside_the_interval_is_unknown(tmp_path, write_file, bounds, code):
    students = make_students().assign(id=lambda table: table.index)
    table = pd.DataFrame({"id": students["id"], "ses": repeat_values([0.5, code, 2.0, 3.0])})
    study = load_responses(
        students,
        request=replace(NO_ERRORS, background_columns=("ses",)),
        join={"file": str(write_file(tmp_path, table, bounds)), "keys": "id"},
    )
    np.testing.assert_array_equal(study.cycles[0].background["ses"].numbers[:4], [0.5, np.nan, 2, 3])

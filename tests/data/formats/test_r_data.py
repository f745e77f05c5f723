"""R files: containers, column classes, tagged NAs and the fast parser."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from rdata.parser import parse_file

from multiverse.data.formats import open_sources
from multiverse.data.formats.r_data.parser import parse_r_bytes
from multiverse.data.preparation.conversion import convert_to_text
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED
from multiverse.spec.schema.data import FileFormatSpec
from tests.data.formats.r_writer import Vector, make_doubles, make_frame, write_rds
from tests.data.study_factory import get_item_responses, get_load_error, load_fingerprints, load_responses

COLUMNS = {
    "country": make_doubles([40] * 6),
    "weight": make_doubles([1, 2, 3, 4, 5, 6.5]),
    "I1": make_doubles([0, 1, 1, 0, None, 1]),
    "I2": make_doubles([1, 0, 1, 0, 1, 0]),
}
TAGGED_SCORES = make_doubles([0, 1, "o", "r", None, 1])
TAGGED_RESPONSES = [0, 1, OMITTED, NOT_REACHED, NOT_ADMINISTERED, 1]


def write_frame(tmp_path, **columns):
    return write_rds(tmp_path / "a.rds", make_frame(**COLUMNS | columns))


def test_tagged_nas_take_their_own_labels(tmp_path):
    labels = Vector(make_doubles(["o", "r", None]), {"names": ["Omitted", "Not reached", "No response"]})
    column = Vector(TAGGED_SCORES, {"labels": labels, "class": ["haven_labelled", "vctrs_vctr", "double"]})
    assert get_item_responses(load_responses(write_frame(tmp_path, I1=column)), "I1") == TAGGED_RESPONSES


def test_unlabelled_tagged_nas_must_be_declared(tmp_path):
    path = write_frame(tmp_path, I1=TAGGED_SCORES)
    assert "The value '.o'" in get_load_error(path)
    study = load_responses(path, codes={"omitted": ".o", "not_reached": ".R"})
    assert get_item_responses(study, "I1") == TAGGED_RESPONSES


def test_tagged_na_in_a_weight_is_missing(tmp_path):
    path = write_frame(tmp_path, weight=make_doubles([1, 2.5, "a", 4, 5, 6]))
    assert "'weight' is missing for 1 student(s)" in get_load_error(path)


@pytest.mark.parametrize(
    ("values", "attributes", "expected_text"),
    [
        (np.full(6, 2**60 + 1).view(np.float64), {"class": ["integer64"]}, str(2**60 + 1)),
        (np.full(6, 365.0), {"class": ["Date"]}, "1971-01-01"),
        (np.full(6, 86_460.0), {"class": ["POSIXct", "POSIXt"]}, "1970-01-02T00:01:00Z"),
        (np.full(6, 1.5), {"class": ["difftime"], "units": ["mins"]}, "90"),
        (np.full(6, 2, np.int32), {"class": ["ordered", "factor"], "levels": ["7", "5"]}, "5"),
        (np.full(6, 0.25), {"dim": np.array([6, 1], np.int32)}, "0.25"),
    ],
)
def test_column_is_read_by_its_class(tmp_path, values, attributes, expected_text):
    path = write_frame(tmp_path, extra=Vector(values, attributes))
    (source,) = open_sources([str(path)], Path(), FileFormatSpec())
    (chunk,) = source.iter_chunks(["extra"], ())
    assert list(map(convert_to_text, chunk["extra"])) == [expected_text] * 6


@pytest.mark.parametrize(
    ("column", "expected_message"),
    [
        (Vector(np.ones(6), {"class": ["yearmon"]}), "of the R class yearmon"),
        (Vector([Vector(np.ones(1))] * 6), "an R list"),
        (Vector(np.ones(12), {"dim": np.array([6, 2], np.int32)}), "an R matrix"),
    ],
)
def test_unsupported_column_is_rejected_only_if_needed(tmp_path, column, expected_message):
    assert f"'I3' is {expected_message}" in get_load_error(write_frame(tmp_path, I3=column))
    assert load_responses(write_frame(tmp_path, extra=column)).items.names == ("I1", "I2")


def test_matrix_and_list_element_equal_the_data_frame(tmp_path):
    expected_fingerprints = load_fingerprints(write_frame(tmp_path))
    dimension_names = Vector([Vector(list("abcdef")), Vector(list(COLUMNS))])
    matrix = Vector(
        np.concatenate(list(COLUMNS.values())),
        {"dim": np.array([6, 4], np.int32), "dimnames": dimension_names},
    )
    assert load_fingerprints(write_rds(tmp_path / "matrix.rds", matrix)) == expected_fingerprints
    frames = Vector([make_frame(item=["I1", "I2"]), make_frame(**COLUMNS)], {"names": ["items", "data"]})
    path = write_rds(tmp_path / "list.rds", frames)
    assert load_fingerprints(path, table="data") == expected_fingerprints
    assert "items, data. Name one in `table`" in get_load_error(path)
    assert "no table 'dat'" in get_load_error(path, table="dat")


def test_fast_parser_builds_the_same_tree_as_rdata(tmp_path):
    texts = ["Türkiye", None, "", "NA", "Türkiye", "\0\0\0\t"]
    for path in (write_frame(tmp_path, text=texts), Path(__file__).parent / "fixtures/labelled.rds"):
        with warnings.catch_warnings(action="ignore"):
            assert str(parse_r_bytes(path.read_bytes())) == str(parse_file(path))

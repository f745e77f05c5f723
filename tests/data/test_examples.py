"""The bundled example data."""

from pathlib import Path

from multiverse.data.loading import load_study
from multiverse.spec.requests import EstimationRequest
from multiverse.spec.schema.data import DataSpec
from tests.data.study_factory import NO_ERRORS, load_fingerprints


def test_example_has_documented_size():
    study = load_study(DataSpec(example="pisa2006_reading"), Path(), NO_ERRORS)
    assert study.cycles[0].responses.shape == (28, 110_236)
    assert (len(study.cycles[0].countries), len(set(study.items.units))) == (26, 8)


def test_example_is_bitwise_equal_to_its_source(shared):
    source = load_fingerprints(
        shared / "data/pisa2006_reading.parquet",
        EstimationRequest(),
        items=shared / "data/pisa2006_reading_items.csv",
        country="cnt",
        weight="wgt",
        school="SCHOOLID",
        replicates={"method": "fay", "columns": "wgt_rw*"},
    )
    assert [
        load_study(DataSpec(example="pisa2006_reading"), Path(), EstimationRequest()).cycles[0].fingerprint
    ] == source

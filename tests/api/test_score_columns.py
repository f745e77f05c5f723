"""The ids, background variables and replicate weights of exported scores, and the labelled file formats."""

import json
import stat
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from typer.testing import CliRunner

import multiverse
from multiverse.cli import app
from tests.scaling.studies import edit_data

STUDY_SIZE = {
    "countries": 2,
    "students": 120,
    "schools": 8,
    "link_units": 4,
    "unique_units": 0,
    "booklets": 1,
}


@pytest.mark.parametrize("replicates", ["fay", "jk2"])
def test_replicate_weights_are_those_of_the_data_in_file_order(replicates):
    simulated = multiverse.simulate(**STUDY_SIZE, cycles=2, replicates=replicates)
    rows = simulated.responses.sample(frac=1, random_state=0).reset_index(drop=True)
    rows.loc[7, rows.columns.str.match("weight|replicate_")] = 0
    if replicates == "jk2":
        rows.loc[rows["cycle"] == "2", "zone"] = rows["zone"].clip(upper=3)
        factors = [np.where(rows["zone"] == zone, 2 * rows["half"], 1) for zone in range(1, 5)]
        expected = np.transpose(factors) * rows[["weight"]].to_numpy()
    else:
        expected = rows.filter(like="replicate_")
    spec = {"data": edit_data(simulated, rows), "errors": []}
    table = multiverse.scores(spec)
    np.testing.assert_allclose(table.filter(like="replicate_"), expected, rtol=1e-6)
    assert set(table["variance_multiplier"]) == {0.05 if replicates == "fay" else 1}
    assert table["school"].drop(7).tolist() == rows["school"].drop(7).astype(str).tolist()
    without_replicates = multiverse.scores(spec, replicates=False)
    pd.testing.assert_frame_equal(without_replicates, table.loc[:, :"pv10"])


def test_absent_replicate_weights_are_reported_and_can_be_skipped():
    simulated = multiverse.simulate(**STUDY_SIZE)
    spec = {"data": simulated.data() | {"replicates": {"method": "fay", "columns": "absent*"}}, "errors": []}
    with pytest.raises(multiverse.DataError, match="--no-replicates"):
        multiverse.scores(spec)
    assert multiverse.scores(spec, replicates=False)["pv1"].notna().all()


def test_a_known_id_column_is_the_default_and_a_variable_never_replaces_a_column():
    simulated = multiverse.simulate(**STUDY_SIZE)
    rows = simulated.responses.assign(IDSTUD=np.arange(240) + 1e8, income=np.arange(240) % 7)
    table = multiverse.scores(
        {"data": edit_data(simulated, rows, background={"Weight": "income"}), "errors": []}
    )
    assert table["student"][:2].tolist() == ["100000000", "100000001"]
    assert table["weight"].equals(rows["weight"]) and "Weight" not in table
    assert table.attrs["conditioning"] == {"all": ["school", "Weight"]}


@pytest.fixture
def write_scores(tmp_path):
    simulated = multiverse.simulate(**STUDY_SIZE, gap=0.5, covariate=0.5)
    rows = simulated.responses.assign(id=[f"ç{row:03}" for row in simulated.responses.index])
    rows.loc[3, "weight"] = 0
    rows.to_parquet(tmp_path / "r.parquet")
    simulated.items.to_csv(tmp_path / "items.csv", index=False)

    def invoke_command(name, *flags, variable="sex"):
        background = {
            variable: {"column": "subgroup", "levels": {0: "garçons", 1: "filles"}},
            "ses": "covariate",
        }
        files = {"responses": "r.parquet", "items": "items.csv", "student": "id", "background": background}
        (tmp_path / "spec.yaml").write_text(json.dumps({"data": simulated.data() | files, "errors": []}))
        return CliRunner().invoke(
            app, ["scores", str(tmp_path / "spec.yaml"), "--out", str(tmp_path / name), *flags]
        )

    return invoke_command


@pytest.mark.parametrize(
    ("name", "read_file"), [("s.sav", pyreadstat.read_sav), ("s.dta", pyreadstat.read_dta)]
)
def test_labelled_files_read_back_as_the_table(write_scores, tmp_path, name, read_file):
    result = write_scores(name)
    assert "Conditioned on: country, school, sex, ses." in result.output
    assert "times the sum of squared deviations" in result.output
    expected = multiverse.scores(tmp_path / "spec.yaml")
    actual, metadata = read_file(tmp_path / name)
    assert list(actual) == list(expected)
    numeric_columns = list(expected.select_dtypes("number"))
    np.testing.assert_array_equal(
        actual[numeric_columns].astype(float), expected[numeric_columns].astype(float)
    )
    for column in ("cycle", "country", "student", "school"):
        assert actual[column].tolist() == expected[column].fillna("").tolist()
    sex = actual["sex"].map(metadata.variable_value_labels["sex"])
    assert sex.fillna("").tolist() == expected["sex"].astype("str").fillna("").tolist()
    assert all(metadata.column_labels) and metadata.column_names_to_labels["pv2"] == "Plausible value 2"
    assert sys.platform == "win32" or stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


def test_a_failed_spss_write_keeps_the_earlier_file(write_scores, tmp_path):
    result = write_scores("s.sav", "--conditioning", "universe", "--no-replicates")
    assert "Conditioned on: country." in result.output and "Replicate" not in result.output
    content = (tmp_path / "s.sav").read_bytes()
    result = write_scores("s.sav", "--force", variable="WITH")
    assert result.exit_code == 2 and "SPSS" in result.output
    assert (tmp_path / "s.sav").read_bytes() == content and not list(tmp_path.glob("*.partial"))

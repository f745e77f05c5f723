"""The official statistics against R: survey on simulated data, and reference values on real files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import multiverse

PEERS = Path(__file__).parents[2] / "peers"
KEYS = ["country", "cycle", "statistic", "subgroup"]
SEX_LEVELS = {1: "girls", 2: "boys"}


@pytest.fixture
def students():
    return pd.read_csv(PEERS / "official_students.csv")


def build_spec(students, official=(), data=(), **keys):
    replicates = {"method": "jk2", "zone": "zone", "indicator": "half", "full": True}
    design = {"country": "country", "cycle": "cycle", "weight": "weight", "replicates": replicates}
    return {
        "data": {"responses": students, **design, **dict(data)},
        "official": {"plausible_values": "pv.*", **dict(official)},
        **keys,
    }


def get_row(table, **keys):
    keys = {"statistic": "mean", "subgroup": "all"} | keys
    (index,) = table.index[(table[list(keys)] == pd.Series(keys)).all(axis="columns")]
    return table.loc[index]


def test_statistics_equal_those_of_survey(students):
    by = {"column": "sex", "levels": SEX_LEVELS}
    table = multiverse.official(
        build_spec(students, statistics=["mean", "sd", "p10", "p75", {"below": 475}], by=by)
    )
    expected = pd.read_csv(PEERS / "survey_statistics.csv", dtype={"cycle": str})
    actual = expected[KEYS].merge(table, how="left")
    assert len(expected) == 33
    np.testing.assert_allclose(actual[["estimate", "se"]], expected[["estimate", "se"]], rtol=1e-8)


def test_trend_has_the_summed_variance_and_only_a_stated_link_error(students):
    keys = {"statistics": ["mean", "sd", "p10", {"below": 475}], "by": "sex"}
    unlinked = multiverse.official(build_spec(students, **keys))
    assert unlinked["le"].isna().all()
    assert any(
        "No published link error is stated for 2015 to 2019" in text for text in unlinked.attrs["notices"]
    )

    link_errors = [{"from_cycle": 2015, "to_cycle": 2019, "le": 2.6}]
    table = multiverse.official(build_spec(students, {"link_errors": link_errors}, **keys))
    earlier, later = (get_row(table, country="A", cycle=cycle) for cycle in ("2015", "2019"))
    trend = get_row(table, from_cycle="2015", to_cycle="2019")
    assert trend["estimate"] == pytest.approx(later["estimate"] - earlier["estimate"])
    assert trend["se"] == pytest.approx(np.hypot(earlier["se"], later["se"]))
    linked = table.dropna(subset="le")
    assert set(linked["le"]) == {2.6} and linked["cycle"].isna().all()
    assert set(linked["statistic"]) == {"mean", "p10"} and set(linked["subgroup"]) == {"all", "1", "2"}
    assert not any("link error" in text for text in table.attrs["notices"])


@pytest.mark.parametrize(("year", "is_early"), [(2011, True), (2015, False)])
def test_timss_follows_the_variance_rule_of_its_year(students, year, is_early):
    group = students.query("country == 'B'")
    names = {"country": "CTY", "weight": "TOTWGT", "zone": "JKZONE", "half": "JKREP"}
    file = group.rename(columns=names | {f"pv.{number}": f"ASMMAT0{number}" for number in (1, 2, 3)})
    data = {"preset": "timss", "domain": "mathematics", "cycles": {year: {"responses": file}}}
    values = group.filter(like="pv.").to_numpy()
    means = np.average(values, axis=0, weights=group["weight"])
    halves = [group["half"]] if is_early else [group["half"], 1 - group["half"]]
    variances = sum(
        (
            np.average(values, axis=0, weights=group["weight"] * np.where(group["zone"] == zone, 2 * half, 1))
            - means
        )
        ** 2
        for zone in group["zone"].unique()
        for half in halves
    ) / len(halves)
    expected = np.sqrt((variances[0] if is_early else variances.mean()) + 4 / 3 * means.var(ddof=1))
    assert get_row(multiverse.official({"data": data}))["se"] == pytest.approx(expected)


def test_cycle_without_plausible_values_has_no_rows(students):
    earlier, later = (cycle for _, cycle in students.groupby("cycle"))
    cycles = {2015: {"responses": earlier}, 2019: {"responses": later.drop(columns=["pv.1", "pv.2", "pv.3"])}}
    from_files = multiverse.official(build_spec(None, data={"cycle": None, "cycles": cycles}))
    students.loc[later.index, ["pv.1", "pv.2", "pv.3"]] = np.nan
    pd.testing.assert_frame_equal(multiverse.official(build_spec(students)), from_files)
    assert from_files["cycle"].tolist() == ["2015"] * 4


def test_cycles_of_one_table_may_differ_in_their_number_of_values(students):
    expected = multiverse.official(build_spec(students, {"plausible_values": "pv.[12]"}))
    students.loc[students["cycle"] == 2015, "pv.3"] = np.nan
    actual = multiverse.official(build_spec(students))
    pd.testing.assert_frame_equal(actual.query("cycle == '2015'"), expected.query("cycle == '2015'"))


@pytest.mark.parametrize("code", [np.nan, 9997])
def test_students_with_missing_values_are_left_out(students, code):
    is_missing = (students["country"] == "B") | (students.index % 20 == 0)
    expected = multiverse.official(build_spec(students[~is_missing]))
    students.loc[is_missing, ["pv.1", "pv.2", "pv.3"]] = code
    table = multiverse.official(build_spec(students))
    pd.testing.assert_frame_equal(table, expected)
    assert any("lack the plausible values" in text for text in table.attrs["notices"])


def test_students_without_a_row_in_the_response_file_count(students):
    students = students.query("cycle == 2015").assign(id=lambda table: table.index)
    responses = students.query("country == 'A'")[["country", "id"]].iloc[::2]
    data = {"cycle": None, "join": {"file": students, "keys": "id"}}
    expected = multiverse.official(build_spec(students.query("country == 'A'"), data={"cycle": None}))
    pd.testing.assert_frame_equal(multiverse.official(build_spec(responses, data=data)), expected)


def test_small_subgroups_and_countries_are_suppressed(students):
    students = students.query("cycle == 2015").reset_index(drop=True)
    students.loc[students.groupby("country").head(3).index, "sex"] = 3
    students.loc[10:13, "country"] = "C"
    table = multiverse.official(build_spec(students, by="sex"))
    assert set(table["country"]) == {"A", "B"}
    # Enough students have no sex to keep the three from being recovered by subtraction.
    assert set(table.dropna(subset="estimate")["subgroup"]) == {"all", "1", "2", "2 - 1"}


@pytest.mark.parametrize(
    ("official", "error_type", "message"),
    [
        ({"plausible_values": "PV*READ"}, multiverse.DataError, "No student has the plausible"),
        ({"plausible_values": ["pv.1"]}, multiverse.SpecError, "expected a pattern"),
        ({"link_errors": [{"from": 2015}]}, multiverse.SpecError, "from_cycle"),
        ({"plausible_values": None}, multiverse.DataError, "No plausible values were found"),
        (
            {"link_errors": [{"from_cycle": 2015, "to_cycle": 2018, "le": 1}]},
            multiverse.DataError,
            "cycle '2018'",
        ),
        ({"link_errors": [{"from_cycle": 2015, "to_cycle": 2019, "le": -1}]}, multiverse.SpecError, "le"),
        (
            {"link_errors": [{"from_cycle": 2015, "to_cycle": 2019, "le": 1}] * 2},
            multiverse.SpecError,
            "twice",
        ),
    ],
)
def test_invalid_section_is_refused(students, official, error_type, message):
    with pytest.raises(error_type, match=message):
        multiverse.official(build_spec(students, official))


def iter_real_specs(directory):
    for year, preset, sex in [
        (2009, "pisa2000", "ST04Q01"),
        (2012, "pisa2000", "ST04Q01"),
        (2015, "pisa2015", "ST004D01T"),
    ]:
        data = {"preset": preset, "responses": directory / f"pisa_turkey/PISA_STU_{year}.rda"}
        for domain in ("reading", "mathematics", "science"):
            yield (
                "pisa",
                year,
                {
                    "data": data | {"domain": domain},
                    "by": {"column": sex, "levels": SEX_LEVELS},
                    "statistics": ["mean", "sd", {"slope": "ESCS"}, "between_school"],
                },
            )
    for domain in ("mathematics", "science"):
        data = {"preset": "timss", "domain": domain, "responses": directory / "timss2023_grade4/asa*.rdata"}
        by = {"column": "ITSEX", "levels": SEX_LEVELS}
        yield "timss", 2023, {"data": data, "by": by, "statistics": ["mean", "sd", {"below": 400}]}
    data = {"preset": "icils", "domain": "computer-literacy", "responses": directory / "icils2023/BSG*.Rdata"}
    yield "icils", 2023, {"data": data}


def test_real_files_give_the_reference_values(shared):
    actual = pd.concat(
        multiverse.official(spec).assign(study=study, cycle=year, domain=spec["data"]["domain"])
        for study, year, spec in iter_real_specs(shared / "data/official")
    )
    expected = pd.read_csv(shared / "reference/official_results.csv")
    actual = expected[["study", "domain", *KEYS]].merge(actual, how="left")
    assert len(actual) == len(expected) == 75
    np.testing.assert_allclose(actual["estimate"], expected["estimate"], atol=0.0006)
    np.testing.assert_allclose(actual["se"], expected["se"], atol=0.0006)

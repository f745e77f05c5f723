"""The table `notices`: its order, its lists, its CSV export and its migration."""

import pandas as pd

from multiverse.notices import Notice
from multiverse.results.migrations import Format1Reader
from multiverse.results.tables.notices import NOTICE_DTYPES, NoticeRecords, write_notice_table


def test_equal_wordings_merge_and_serious_notices_come_first():
    records = NoticeRecords(["u0", "u1", "u2"])
    records.add_notices(
        "u2", [Notice("slope", "serious", "bias", ("B",), ("I2",)), Notice("floor", "info", "")]
    )
    records.add_notices("u0", [Notice("slope", "serious", "bias", ("A",), ("I1", "I2"))] * 2)
    table = records.build_table([Notice("thin link", "warning", "noise", items=("I3",))])
    assert table.fillna({"universes": 0}).to_numpy().tolist() == [
        ["slope", 2, "serious", "bias", "u0; u2", "A; B", "I1; I2"],
        ["thin link", 0, "warning", "noise", "", "", "I3"],
        ["floor", 1, "info", "", "u2", "", ""],
    ]


def test_20000_universes_are_stored_in_full_and_exported_within_spreadsheet_limits(tmp_path):
    universe_ids = [f"{index * 7919:012x}" for index in range(20_000)]
    records = NoticeRecords(universe_ids)
    for universe_id in universe_ids:
        records.add_notices(universe_id, [Notice("text", "serious", "bias", groups=("=1+1",))])
    write_notice_table(tmp_path, records.build_table([]))

    assert pd.read_parquet(tmp_path / "notices.parquet").loc[0, "universe_ids"].split("; ") == universe_ids
    assert (tmp_path / "notices.parquet").stat().st_size < 300_000
    exported = pd.read_csv(tmp_path / "notices.csv").loc[0]
    *listed_ids, remainder = exported["universe_ids"].split("; ")
    assert listed_ids == universe_ids[: len(listed_ids)] and len(exported["universe_ids"]) < 32_767
    assert remainder == f"and {20_000 - len(listed_ids):,} more in notices.parquet"
    assert exported["groups"] == "'=1+1"


def test_format_1_notices_get_a_severity(tmp_path):
    texts = ["Thin link: only 2 item(s).", "The slope stopped at its bound of 20: Q1."]
    stored = pd.DataFrame({"notice": texts, "universes": pd.array([None, 3], "Int64")})
    stored.to_parquet(tmp_path / "notices.parquet")
    table = Format1Reader(tmp_path, {}, None).read_migrated("notices")
    assert list(table) == list(NOTICE_DTYPES)
    assert table.loc[0].tolist() == [texts[1], 3, "serious", "", "", "", ""]
    assert table.loc[1, "severity"] == "warning"

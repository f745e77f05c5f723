"""The cache of parsed R files."""

import os
import stat

import pytest
import rdata
from typer.testing import CliRunner

import multiverse
from multiverse.cli import app
from multiverse.data.formats.r_data import reader
from multiverse.data.formats.table_cache import use_table_cache
from tests.data.format_samples import EXPECTED_FINGERPRINTS, FRAME, KEYS
from tests.data.study_factory import load_fingerprints


@pytest.fixture
def rds_path(tmp_path):
    rdata.write_rds(tmp_path / "a.rds", FRAME.astype({"country": "category"}))
    return tmp_path / "a.rds"


@pytest.fixture
def parsed_names(monkeypatch):
    names, parse_table = [], reader._parse_table

    def record_parse(content, file_name, keys):
        names.append(file_name)
        return parse_table(content, file_name, keys)

    monkeypatch.setattr(reader, "_parse_table", record_parse)
    return names


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MULTIVERSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_file_is_parsed_again_only_after_a_change(rds_path, cache_directory, parsed_names):
    with use_table_cache(cache_directory):
        assert [load_fingerprints(rds_path, **KEYS) for _ in range(2)] == [EXPECTED_FINGERPRINTS] * 2
        assert len(parsed_names) == 1
        rdata.write_rds(rds_path, FRAME.astype({"country": "category"})[1:])
        assert load_fingerprints(rds_path, **KEYS) == load_fingerprints(FRAME[1:], **KEYS)


def test_corrupt_entry_is_replaced(rds_path, cache_directory, parsed_names):
    with use_table_cache(cache_directory):
        load_fingerprints(rds_path, **KEYS)
        (entry,) = cache_directory.iterdir()
        content = bytearray(entry.read_bytes())
        content[-100] ^= 1
        entry.write_bytes(content)
        assert [load_fingerprints(rds_path, **KEYS) for _ in range(2)] == [EXPECTED_FINGERPRINTS] * 2
    assert len(parsed_names) == 2


def test_unwritable_cache_is_ignored(rds_path):
    with use_table_cache(rds_path / "cache"):
        assert load_fingerprints(rds_path, **KEYS) == EXPECTED_FINGERPRINTS


@pytest.mark.skipif(os.name != "posix", reason="file modes are POSIX")
def test_entry_is_private_in_a_shared_directory(rds_path, cache_directory):
    cache_directory.mkdir(mode=0o755)
    with use_table_cache(cache_directory):
        load_fingerprints(rds_path, **KEYS)
    assert [stat.S_IMODE(entry.stat().st_mode) for entry in cache_directory.iterdir()] == [0o600]


def test_commands_respect_no_cache_and_clear(rds_path, cache_directory, tmp_path):
    def invoke_command(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        assert result.exit_code == 0, result.output

    invoke_command("init", rds_path, "--out", tmp_path / "draft", "--no-cache")
    invoke_command("plan", tmp_path / "draft/spec.yaml", "--no-cache")
    data = {"responses": str(rds_path), "items": {"columns": "I*"}, "country": "country", **KEYS}
    multiverse.scores({"data": data, "errors": []}, cache=False)
    multiverse.run({"data": data, "errors": []}, cache=False, report=False)
    assert not cache_directory.exists()
    multiverse.plan({"data": data})
    assert len(list(cache_directory.iterdir())) == 1
    invoke_command("cache", "--clear")
    assert not list(cache_directory.iterdir())

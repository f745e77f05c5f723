"""Helpers that run the command line and load the specs that it writes."""

from typer.testing import CliRunner

from multiverse.cli import app
from multiverse.data.loading import load_study
from multiverse.scaling.catalog import CHOICES
from multiverse.spec.loading import load_spec


def run_command(*arguments, expected_exit_code=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result.output


def load_spec_study(file="spec.yaml"):
    spec = load_spec(file, CHOICES)
    return load_study(spec.data, spec.directory, spec.request)

"""The `simulate` command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from multiverse.data.examples import list_example_specs
from multiverse.data.loading import load_study
from multiverse.data.simulation import simulate
from multiverse.spec.requests import EstimationRequest
from tests.data.cli_runner import load_spec_study, run_command

pytestmark = pytest.mark.usefixtures("empty_working_directory")


@pytest.mark.parametrize("options", [[], ["--parquet"]])
def test_command_output_equals_function_output(options):
    run_command("simulate", "--cycles", 2, "--students", 80, "--set", "dif_sd=0.5", *options)
    simulated = simulate(cycles=2, students=80, dif_sd=0.5)
    expected = load_study(simulated.data_spec(), Path(), EstimationRequest())
    assert [cycle.fingerprint for cycle in load_spec_study("simulated/spec.yaml").cycles] == [
        cycle.fingerprint for cycle in expected.cycles
    ]
    np.testing.assert_allclose(pd.read_csv("simulated/true_trends.csv")["mean"], simulated.trends["mean"])


def test_command_accepts_a_spec_and_reports_unknown_setting():
    run_command("simulate", list_example_specs()["simulated_trend"], "--students", 60)
    assert len(pd.read_csv("simulated/responses.csv")) == 5 * 3 * 60
    assert "Did you mean 'dif_sd'" in run_command("simulate", "--set", "dif_ds=1", expected_exit_code=2)

"""The PIAAC preset on the public-use file of Flanders."""

import numpy as np
import pandas as pd
import pytest

from multiverse.data.study import NOT_REACHED, OMITTED
from multiverse.spec.requests import EstimationRequest
from tests.data.cli_runner import load_spec_study, run_command
from tests.data.presets.real_files import read_columns, read_exclusions
from tests.data.study_factory import get_item_responses, has_notice, load_responses


@pytest.mark.parametrize(
    ("domain", "item_count", "respondent_count"),
    [("literacy", 58, 4984), ("numeracy", 56, 4984), ("problem-solving", 14, 4186)],
)
def test_draft_has_every_scored_item_once(official, domain, item_count, respondent_count):
    run_command("init", official / "piaac_belgium", "--domain", domain)
    study = load_spec_study()
    assert study.cycles[0].responses.shape == (item_count, respondent_count)
    assert study.cycles[0].plausible_values.shape[1] == 10
    assert study.items.max_scores.max() == (3 if domain == "problem-solving" else 1)
    assert "no key or credit in the value labels" not in set(read_exclusions())


def test_paper_and_computer_forms_are_one_item(official):
    file = official / "piaac_belgium/bel.rda"
    study = load_responses(file, preset="piaac", domain="literacy")
    forms = read_columns(file, "?305215S", "LITSTATUS").query("LITSTATUS == 'Has PV'").astype(object)
    responses = {"Correct response": 1, "Incorrect response": 0, "No response": OMITTED}
    expected = forms["C305215S"].fillna(forms["M305215S"]).map(responses).fillna(-1)
    assert get_item_responses(study, "L305215") == expected.tolist()
    assert has_notice(study, "1 student(s) answered more than one of D302C02S, N302C02S")


def test_standard_error_equals_the_jackknife_formula(official):
    file = official / "piaac_belgium/bel.rda"
    table = read_columns(file, "PVLIT*", "SPFWT*").astype(float).dropna()
    values, weights = table.filter(like="PVLIT").to_numpy(), table.filter(like="SPFWT").to_numpy()
    means = weights.T @ values / weights.sum(axis=0)[:, None]
    expected_variances = np.sum((means[1:] - means[0]) ** 2, axis=0)

    cycle = load_responses(file, EstimationRequest(), preset="piaac", domain="literacy").cycles[0]
    replicate_weights = cycle.weights[:, None] * cycle.replicates.factors
    replicate_means = replicate_weights.T @ cycle.plausible_values / replicate_weights.sum(axis=0)[:, None]
    deviations = replicate_means - np.average(cycle.plausible_values, axis=0, weights=cycle.weights)
    assert (cycle.replicates.method, cycle.replicates.degrees_of_freedom) == ("jk2", 80)
    variances = cycle.replicates.multiplier * np.sum(deviations**2, axis=0)
    assert variances == pytest.approx(expected_variances, rel=1e-4)


def test_unlabelled_codes_of_the_csv_files_are_scored():
    codes = ["1", "7", "0", "N", "1", "7"]
    columns = {"CNTRYID": 56, "SPFWT0": 1.0, "C301C05S": codes, "C300C02S": codes[::-1], "M301C05S": None}
    study = load_responses(pd.DataFrame(columns), preset="piaac", domain="literacy")
    assert get_item_responses(study, "L301C05") == [1, 0, OMITTED, NOT_REACHED, 1, 0]

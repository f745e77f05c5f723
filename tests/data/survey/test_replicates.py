"""Replicate designs and their variance estimates."""

import numpy as np
import pytest
from scipy.linalg import hadamard

from multiverse.data.survey.replicates import draw_half_sample_factors
from multiverse.spec.requests import EstimationRequest
from tests.data.study_factory import (
    ITEMS,
    get_load_error,
    has_notice,
    load_responses,
    make_students,
    repeat_values,
)

ZONES = {"method": "jk2", "zone": "zone", "indicator": "half"}


def load_replicates(frame, **keys):
    return load_responses(frame, EstimationRequest(), **keys).cycles[0].replicates


def compute_total_variance(design, values):
    return design.multiplier * np.sum((values @ (design.factors - 1.0)) ** 2)


def make_paired_sample():
    """Return four zones of two halves, weighted scores, and their total's paired-difference variance."""
    frame = make_students(["AAA"], group_size=32).assign(zone=np.arange(32) // 8 + 1, half=np.arange(32) % 2)
    values = (frame["weight"] * frame["I1"]).to_numpy()
    halves = values.reshape(4, 4, 2).sum(axis=1)
    return frame, values, np.sum((halves[:, 0] - halves[:, 1]) ** 2)


FAY = {"method": "fay", "columns": "rw*"}


def add_fay_weights(frame, factor):
    signs = hadamard(8)[frame["zone"]] * (2 * frame["half"].to_numpy()[:, None] - 1)
    return frame.assign(
        **{
            f"rw{replicate}": frame["weight"] * (1 + (1 - factor) * signs[:, replicate])
            for replicate in range(8)
        }
    )


@pytest.mark.parametrize("full", [False, True])
def test_jackknife_from_zones_or_columns_gives_paired_variance(full):
    frame, values, expected = make_paired_sample()
    design = load_replicates(frame, replicates=ZONES | {"full": full})
    assert compute_total_variance(design, values) == pytest.approx(expected)
    columns = {f"rw{index}": frame["weight"] * factor for index, factor in enumerate(design.factors.T)}
    from_columns = load_replicates(
        frame.assign(**columns), replicates={"method": "jk2", "columns": "rw*", "full": full}
    )
    assert compute_total_variance(from_columns, values) == pytest.approx(expected)
    assert design.degrees_of_freedom == from_columns.degrees_of_freedom == 4


@pytest.mark.parametrize("factor", [0, 0.25, 0.5])
def test_fay_gives_paired_variance(factor):
    frame, values, expected = make_paired_sample()
    design = load_replicates(add_fay_weights(frame, factor), replicates=FAY | {"factor": factor})
    assert compute_total_variance(design, values) == pytest.approx(expected)


def test_designs_inconsistent_with_spec_are_detected():
    frame = add_fay_weights(make_paired_sample()[0], 0)
    assert has_notice(
        load_responses(frame, EstimationRequest(), replicates=FAY), "does not fit Fay's factor 0.5"
    )
    assert "not factors" in get_load_error(
        frame.assign(weight=frame["weight"] * 50), EstimationRequest(), replicates=FAY
    )
    assert "missing or negative" in get_load_error(
        frame.assign(rw3=np.nan), EstimationRequest(), replicates=FAY
    )
    assert "not 0 or 1" in get_load_error(
        frame.assign(half=frame["half"] + 1), EstimationRequest(), replicates=ZONES
    )
    assert "leaves no student" in get_load_error(
        frame.assign(half=0, zone=1), EstimationRequest(), replicates=ZONES
    )


def test_replicate_columns_are_not_read_without_sampling_errors():
    assert load_responses(make_students(), replicates=FAY).cycles[0].replicates is None


@pytest.mark.parametrize("unit_count", [2, 3, 7, 40, 79])
def test_half_samples_of_few_units_give_exact_variance(unit_count):
    perturbations = draw_half_sample_factors(unit_count, np.random.default_rng(1)) - 1.0
    expected = unit_count / (unit_count - 1) * (np.eye(unit_count) - 1 / unit_count)
    np.testing.assert_allclose(perturbations @ perturbations.T / 20, expected, atol=1e-6)
    assert perturbations.min() > -1


@pytest.mark.parametrize("unit_count", [81, 158, 301])
def test_half_samples_of_many_units_preserve_total_and_are_unbiased(unit_count):
    values = np.arange(unit_count, dtype=float)
    perturbations = np.array(
        [draw_half_sample_factors(unit_count, np.random.default_rng(seed)) - 1.0 for seed in range(300)]
    )
    np.testing.assert_allclose(perturbations.sum(axis=1), 0, atol=1e-4)
    # One draw has a relative SD of about sqrt(2 / 79), so the mean of 300 has 0.009.
    assert np.mean(np.sum((values @ perturbations) ** 2, axis=1) / 20) == pytest.approx(
        unit_count * values.var(ddof=1), rel=0.03
    )


@pytest.mark.parametrize(("school", "method"), [("school", "schools"), (None, "students")])
def test_half_samples_are_invariant_to_row_order_item_order_and_country_names(school, method):
    frame = make_students(["AAA", "BBB", "CCC"])
    design = load_replicates(frame, school=school)
    other = frame.sample(frac=1, random_state=1).replace("AAA", "ZZZ")[
        ["country", "school", "weight", *ITEMS[::-1]]
    ]
    assert design.method == method
    assert np.array_equal(load_replicates(other, school=school).factors, design.factors[other.index])
    assert not np.array_equal(design.factors[:20], design.factors[20:40])


def test_half_samples_cluster_by_school_or_report_a_lower_bound():
    factors = load_replicates(make_students(), school="school").factors
    assert np.array_equal(factors[:5], factors[15:20])
    assert has_notice(load_responses(make_students(), EstimationRequest()), "lower bound")
    one_school = make_students().assign(school=[1] * 20 + repeat_values([1, 2, 3], 20))
    assert has_notice(
        load_responses(one_school, EstimationRequest(), school="school"), "only one school in AAA"
    )


def test_each_cycle_has_its_own_design():
    cycles = {
        1: {"responses": make_paired_sample()[0], "replicates": ZONES},
        2: {"responses": make_students(), "school": "school"},
    }
    assert [
        cycle.replicates.method for cycle in load_responses(None, EstimationRequest(), cycles=cycles).cycles
    ] == [
        "jk2",
        "schools",
    ]


def test_replicate_count_follows_observed_zones(save_csv):
    zones = {"AAA": 23, "BBB": 75, "CCC": 125}
    frame = make_students(list(zones), group_size=250)
    frame = frame.assign(zone=np.arange(750) // 2 % frame["country"].map(zones) + 1, half=np.arange(750) % 2)
    design = {"method": "jk2", "zone": "zone", "indicator": "half"}
    factors = (
        load_responses(save_csv(frame), EstimationRequest(), replicates=design).cycles[0].replicates.factors
    )
    assert factors.shape == (750, 125)
    assert [(part != 1).any(axis=0).sum() for part in np.split(factors, 3)] == [23, 75, 125]

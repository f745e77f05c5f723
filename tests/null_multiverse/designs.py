"""Simulated studies without DIF, drift or missing responses, in which every universe must be consistent."""

from dataclasses import replace

import numpy as np

import multiverse

# Tests are short, so that all response patterns can be enumerated.
NULL_SETTINGS = {
    "countries": 4,
    "cycles": 2,
    "link_units": 12,
    "unique_units": 4,
    "items_per_unit": 1,
    "polytomous": 0.2,
    "country_sd": 1.2,
    "common_trend": 30,
    "dif_sd": 0,
    "drift_sd": 0,
    "cycle_dif_sd": 0,
    "omitted": 0,
    "not_reached": 0,
}
# Many units outside the link, so that a marginal trend excludes much of what routed a student.
_ADAPTIVE_POOL = {"link_units": 9, "unique_units": 6}
DESIGNS = {
    "complete": {"booklets": 1, "link_units": 9, "unique_units": 2},
    "rotated": {"positions": True},
    "targeted": {"booklet_targeting": 0.4},
    "multistage": _ADAPTIVE_POOL | {"stages": 2, "testlet_units": 3},
    "design-change": _ADAPTIVE_POOL | {"stages": 3, "testlet_units": 2, "linear_cycles": 1},
    "country-change": {"countries": 5, "cycles": 3, "entering_countries": 1, "leaving_countries": 1},
    "weak-item": {"weak_item_slope": 0.21, "weak_item_difficulty": -8},
    "unequal-weights": {"weight_sd": 1, "population_ratio": 50},
}


def simulate_design(design, replication, **settings):
    """Simulate `design` with `student_seed=replication`; items and populations do not depend on it.

    The item table gains the true parameters, for `dif: fixed`, and the columns `domain` and `process`, for
    `item_set`. Both columns cut across clusters and stages, so that every subset is identified.
    """
    simulated = multiverse.simulate(**NULL_SETTINGS | settings | DESIGNS[design], student_seed=replication)
    parameters = simulated.parameters
    item_indices = np.arange(len(parameters))
    items = simulated.items.assign(
        slope=parameters["slope"],
        difficulty=parameters["difficulty"],
        step1=parameters["step_1"].where(parameters["step_2"].notna()),
        step2=parameters["step_2"],
        domain=np.array(["A", "B", "C"])[item_indices % 3],
        process=np.array(["X", "", "Y", "", ""])[item_indices % 5],
    )
    return replace(simulated, items=items)

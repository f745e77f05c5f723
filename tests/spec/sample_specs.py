"""A spec that uses most keys, and a function that collects the problems of an invalid one."""

import pytest

from multiverse.errors import SpecError
from tests.spec.toy_catalog import DATA_SECTION, load_toy_spec

FULL_SPEC = """\
title: Zürich [bold]
data:
  cycles:
    2013: {responses: a.csv}
    02023: {responses: b.csv, codes: {omitted: [09, 1.50]}}
  items: {columns: ["R*"]}
  country: NO
choices:
  irf: [1pl, 2pl]
  dif:
    - ignore
    - partial: {cutoff: [0.120, 8e-2]}
    - separate
  linking: [haberman, {haberman: {power: [1, 0.5], form: intercepts}}]
  item_set: [all, {where: {unit: [1.50, 040], format: NO}}, {each_without: unit}]
  calibrate_on: [all, {countries: [NO, 040]}]
exclude:
  - {irf: 1pl, dif: partial}
reference: {irf: 2pl}
statistics: [mean, p2.5, {below: [407, 480.5]}]
scale: {mean: 0, sd: 1, countries: [NO, 040]}
errors: [corrected-linking]
refit: true
weighting: {scheme: aic, declared: {irf: {1pl: 2}}, held_out: true}
claims: [NO above 040]
seed: 0
"""


def collect_problems(directory, text, data_section=DATA_SECTION):
    with pytest.raises(SpecError) as raised:
        load_toy_spec(directory, text, data_section)
    return [problem.removeprefix(str(directory / "study.yaml")) for problem in raised.value.problems]

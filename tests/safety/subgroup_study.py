"""A study with plausible values, whose subgroup 'rare' can be made small in any country and cycle."""

import numpy as np
import pandas as pd

from tests.safety.tiny_study import ITEM_NAMES

STUDENT_COUNT = 150


def make_students(rare_sizes, cycles=(1, 2)):
    """Return four countries. `kind` is 'rare' for `rare_sizes[country, cycle]` (or 30), and 'y' for 40."""
    generator, groups = np.random.default_rng(1), []
    for cycle in cycles:
        for index, country in enumerate("ABCD"):
            abilities = generator.normal(0.3 * index - 0.5, 1.5, (STUDENT_COUNT, 1))
            responses = abilities + generator.logistic(size=(STUDENT_COUNT, len(ITEM_NAMES))) > 0
            kinds = np.full(STUDENT_COUNT, "x", object)
            kinds[: rare_sizes.get((country, cycle), 30)], kinds[-40:] = "rare", "y"
            values = {f"pv{number}": 500 + 60 * generator.normal(abilities[:, 0], 0.5) for number in (1, 2)}
            table = pd.DataFrame(responses.astype(int), columns=ITEM_NAMES)
            schools = np.arange(STUDENT_COUNT) % 10
            groups.append(table.assign(country=country, cycle=cycle, school=schools, kind=kinds, **values))
    return pd.concat(groups, ignore_index=True)


def make_subgroup_spec(students, data_keys=(), **keys):
    columns = {name: name for name in ("country", "cycle", "school")}
    return {
        "data": {"responses": students, "items": {"columns": "I*"}, **columns, **dict(data_keys)},
        "by": {"column": "kind", "base": "x"},
        "scale": {"plausible_values": "pv*"},
        "choices": {"irf": ["1pl", "2pl"]},
    } | keys

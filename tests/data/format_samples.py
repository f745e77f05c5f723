"""The table that the format tests write, and its expected fingerprints."""

import numpy as np

from tests.data.study_factory import ITEMS, load_fingerprints, make_students, repeat_values

KEYS = {"codes": {"omitted": 9}, "school": "school"}

FRAME = make_students(["AAA", "ÅLA"]).assign(I1=repeat_values([0, 1, 2, 9, np.nan]))

EXPECTED_FINGERPRINTS = load_fingerprints(FRAME, **KEYS)

CSV_TEXT = FRAME.astype(dict.fromkeys(ITEMS, "Int8")).to_csv(index=False, lineterminator="\n")

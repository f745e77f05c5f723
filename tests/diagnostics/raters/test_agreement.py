import numpy as np
import pandas as pd
import pytest

from multiverse.data.formats import open_sources
from multiverse.diagnostics import rater_agreement
from multiverse.errors import DataError
from multiverse.spec.schema.data import FileFormatSpec


def test_agreement_and_kappa_match_closed_form_values():
    counts = {(1, 1): 20, (1, 0): 5, (0, 1): 10, (0, 0): 15, (1, None): 7}
    pairs = pd.DataFrame(
        [pair for pair, count in counts.items() for _ in range(count)], columns=["first", "second"]
    )
    agreement = rater_agreement(pairs.assign(item="X", country="NA")).iloc[0]
    assert agreement[["country", "responses", "below_standard"]].tolist() == ["NA", 50, True]
    assert agreement[["agreement", "kappa"]].tolist() == pytest.approx([0.7, 0.4])


def test_reliability_file_distinguishes_codes_from_scores():
    wide = pd.DataFrame({"ME1": [10, 10, 70, 20, 99, 99, None], "MER1": [10, 11, 79, 10, 99, 10, None]})
    agreement = rater_agreement(wide.assign(IDCNTRY=792)).iloc[0]
    assert agreement[["country", "responses", "agreement", "code_agreement"]].tolist() == ["792", 5, 0.6, 0.2]
    with pytest.raises(DataError, match="two-digit"):
        rater_agreement(pd.DataFrame({"ME1": [1], "MER1": [0]}))
    with pytest.raises(DataError, match="needs the columns"):
        rater_agreement(wide[["ME1"]])


def test_agreement_matches_the_index_in_the_timss_file(shared):
    path = "data/official/timss2019_turkey_grade8/TIMSS19_bsrturm7.rda"
    (source,) = open_sources([path], shared, FileFormatSpec())
    wide = pd.concat(source.iter_chunks(source.columns, ()))
    agreement = rater_agreement(wide).set_index("item")
    # The IEA's index is 0 for the same code, 1 for another code of the same score, and 2 for another score.
    index = wide[[f"{item[:2]}I{item[2:]}" for item in agreement.index]].astype(float)
    assert len(agreement) == 106
    np.testing.assert_allclose(agreement["code_agreement"], (index == 0).sum() / index.count())
    np.testing.assert_allclose(agreement["agreement"], (index < 2).sum() / index.count())

"""Connectivity of booklets, countries and cycles."""

import numpy as np
import pandas as pd
import pytest

from multiverse.spec.requests import EstimationRequest
from tests.data.study_factory import (
    ITEMS,
    get_load_error,
    has_notice,
    load_responses,
    make_students,
    repeat_values,
)


def split_design(frame, first_mask, link):
    """Administer I1 to I3 to the rows in `first_mask`, I4 to I6 to the others, and `link` to all."""
    frame = frame.copy()
    frame.loc[first_mask, [item for item in ITEMS[3:] if item not in link]] = None
    frame.loc[~first_mask, [item for item in ITEMS[:3] if item not in link]] = None
    return frame


def test_very_small_country_is_reported():
    assert has_notice(
        load_responses(make_students().assign(country=["AAB"] + ["AAA"] * 39)),
        "too few to estimate",
        "AAB (1)",
    )


def test_students_without_responses_are_reported_and_retained(save_csv):
    frame = make_students().sample(frac=1, random_state=1, ignore_index=True)
    frame.loc[[3, 30], ITEMS] = None
    study = load_responses(save_csv(frame), EstimationRequest())
    assert has_notice(study, "2 student(s)", "no responses")
    assert study.cycles[0].weights.tolist() == frame["weight"].tolist()


def test_country_without_responses_is_rejected(save_csv):
    frame = make_students()
    frame.loc[20:, ITEMS] = None
    assert "No student of BBB" in get_load_error(save_csv(frame))


@pytest.mark.parametrize(
    ("first_mask", "component_kind"),
    [(np.arange(40) % 2 == 0, "booklets"), (np.arange(40) < 20, "countries")],
)
def test_disconnected_designs_are_rejected_and_thin_links_reported(save_csv, first_mask, component_kind):
    message = get_load_error(save_csv(split_design(make_students(), first_mask, link=[])))
    assert f"The {component_kind} are not connected" in message
    assert "I1, I2, I3" in message
    assert "I4, I5, I6" in message
    assert has_notice(
        load_responses(save_csv(split_design(make_students(), first_mask, link=["I3", "I4"]))),
        "Thin link",
        "I3, I4",
        component_kind,
    )


def test_disconnected_cycles_are_rejected_and_thin_links_reported(save_csv):
    frame = make_students().assign(year=repeat_values([2000, 2003]))
    first = (frame["year"] == 2000).to_numpy()
    assert "[2000] and [2003] share no items" in get_load_error(
        save_csv(split_design(frame, first, link=[])), cycle="year"
    )
    assert has_notice(
        load_responses(save_csv(split_design(frame, first, link=["I1"])), cycle="year"),
        "Thin link",
        "2000 and 2003",
    )
    assert has_notice(
        load_responses(frame, cycle="year", items=pd.DataFrame({"item": ITEMS, "unit": "U"})), "1 unit(s)"
    )
    assert all(
        "too few for a reliable" in notice.text for notice in load_responses(frame, cycle="year").notices
    )

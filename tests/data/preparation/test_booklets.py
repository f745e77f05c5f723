"""Not-reached responses derived from the item order."""

import pandas as pd

from multiverse.data.study import NOT_REACHED, OMITTED
from tests.data.study_factory import ITEMS, get_load_error, load_responses, make_students, repeat_values


def derive_not_reached(answers, booklet, order, **keys):
    """Return the first student's responses after not-reached responses are derived."""
    frame = make_students().assign(booklet=1, OTHER=1.0)
    frame.loc[0, [*ITEMS, "OTHER", "booklet"]] = [*answers, booklet]
    booklets = {"order": pd.DataFrame(order), "column": "booklet"} | keys
    return load_responses(frame, booklets=booklets, codes={"omitted": 9}).cycles[0].responses[:, 0].tolist()


def make_order_rows(booklet, items, part=1):
    return [
        {"booklet": booklet, "item": item, "position": position, "part": part}
        for position, item in enumerate(items)
    ]


def test_not_reached_follows_booklet_order():
    order = make_order_rows(1, ITEMS) + make_order_rows(2, ITEMS[::-1])
    answers = [9, 9, 9, 1, 9, 9, 9]
    assert derive_not_reached(answers, 1, order) == [OMITTED, OMITTED, OMITTED, 1, OMITTED, NOT_REACHED]
    assert derive_not_reached(answers, 2, order) == [NOT_REACHED, NOT_REACHED, OMITTED, 1, OMITTED, OMITTED]
    assert derive_not_reached(answers, 2, order, first_omitted=False) == [NOT_REACHED] * 3 + [
        1,
        OMITTED,
        OMITTED,
    ]


def test_parts_are_timed_separately_and_other_domains_count():
    order = make_order_rows(1, ITEMS[:3]) + make_order_rows(1, [*ITEMS[3:], "OTHER"], part=2)
    assert derive_not_reached([1, 9, 9, 1, 9, 9, 47], 1, order) == [
        1,
        OMITTED,
        NOT_REACHED,
        1,
        OMITTED,
        OMITTED,
    ]


def test_order_inconsistent_with_data_is_rejected():
    frame = make_students().assign(booklet=repeat_values([1, 2]))
    booklets = {"column": "booklet", "order": pd.DataFrame(make_order_rows(1, ITEMS))}
    assert "lacks the booklet(s) 2" in get_load_error(frame, booklets=booklets)
    booklets["order"] = pd.DataFrame(make_order_rows(1, ITEMS) + make_order_rows(2, ITEMS[1:]))
    assert "answered I1" in get_load_error(frame, booklets=booklets)

"""The parser of SPSS control files."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from multiverse.data.formats.control_file import FixedWidthField, parse_control_file
from multiverse.data.formats.source import USER_MISSING
from multiverse.errors import DataError

SYNTAX = """* It's a comment, with data list in it.
SET decimal=dot.
data  list file='c:\\***\\COG.txt'
   /CNT\t1-3\t(a)
   M1 4 - 4 (A)  M2 5  /* one column */
   M3 6-6
   W 7 - 15 (F,4)
   .
var lab M1 'Bricks (Q01)' / M2 "The moon's ""face""."
.
val lab
  /M1 to M3 '0' 'No credit' "1" "Full credit"
  /CNT 'URY' 'Uruguay' /GONE 1 'x'.
ADD VALUE LABELS M2 -9 'Omitted'
miss val M1 M2 ('7', 8) W (9997).
*** recode M1 (7=sysmis).
"""


def test_oecd_syntax_forms_are_parsed():
    control = parse_control_file(SYNTAX, "a.sps")
    credit, missing = {"0": "No credit", "1": "Full credit"}, dict.fromkeys("78", USER_MISSING)
    assert control.data_file == "COG.txt"
    assert list(control.fields.values()) == [
        FixedWidthField(0, 3),
        FixedWidthField(3, 4),
        FixedWidthField(4, 5),
        FixedWidthField(5, 6),
        FixedWidthField(6, 15, 4),
    ]
    assert control.descriptions == {"M1": "Bricks (Q01)", "M2": 'The moon\'s "face".'}
    assert control.labels == {
        "M1": credit | missing,
        "M2": credit | missing | {"-9": "Omitted"},
        "M3": credit,
        "CNT": {"ury": "Uruguay"},
        "W": {"9997": USER_MISSING},
    }


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("hello", "0 DATA LIST"),
        ("DATA LIST /\nA 1-2\nB 5-3.", "line 3: 5 - 3"),
        ("DATA LIST / A 1-2 a 3.", "twice"),
        ("DATA LIST / A (F8.2).", "entries like"),
        ("DATA LIST /1 A 1 /2 B 1.", "one record"),
        ("DATA LIST / A 1-999999999.", "cannot be the columns"),
        ("DATA LIST / A 1.\nVAL LAB A 1 'x' 2.", "lacks its label"),
    ],
)
def test_invalid_syntax_is_rejected(text, expected_message):
    with pytest.raises(DataError, match=expected_message):
        parse_control_file(text, "a.sps")


@settings(max_examples=100)
@given(
    widths=st.lists(st.integers(1, 12), min_size=1, max_size=8),
    label=st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1, max_size=20).map(
        str.strip
    ),
    gap=st.sampled_from([" ", "\t", "   "]),
    dash=st.sampled_from(["-", " - "]),
    kind=st.sampled_from(["", "(A)", "(a)", "(F,0)", "( F , 0 )"]),
    quote=st.sampled_from("'\""),
    end=st.sampled_from(["\n", "\r\n"]),
    case=st.sampled_from([str.upper, str.lower]),
)
def test_layout_round_trips_in_any_formatting(widths, label, gap, dash, kind, quote, end, case):
    fields = {
        f"V{index}": FixedWidthField(sum(widths[:index]), sum(widths[: index + 1]))
        for index in range(len(widths))
    }
    lines = [case("data list file='a' /")]
    lines += [
        f"{gap}{name}{gap}{field.start + 1}{dash}{field.end}{gap}{kind}" for name, field in fields.items()
    ]
    quoted = quote + label.replace(quote, quote * 2) + quote
    lines += [".", case("value labels"), f"/{case('v0 to')} V{len(widths) - 1}{gap}'01'{gap}{quoted}", "."]
    control = parse_control_file(end.join(lines), "a.sps")
    assert control.fields == fields
    assert control.labels == {name: {"1": label} for name in fields}


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(SYNTAX)), st.integers(0, 12), st.text("'\"/()-.*\n 019AtoÄ²", max_size=4)
        )
    )
)
def test_corrupt_syntax_is_rejected_or_gives_valid_layout(edits):
    text = SYNTAX
    for start, length, inserted in edits:
        text = text[:start] + inserted + text[start + length :]
    with contextlib.suppress(DataError):
        control = parse_control_file(text, "a.sps")
        assert control.fields
        assert all(0 <= field.start < field.end for field in control.fields.values())
        assert set(control.labels) <= set(control.fields)

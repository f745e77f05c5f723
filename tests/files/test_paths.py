import pytest

from multiverse.files.paths import redact_paths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No such file: '/home/ana/embargo 2027/a.csv'", "No such file: 'a.csv'"),
        ("cannot open /srv/O'Brien, Ana (2)/a.csv or /srv/b.csv", "cannot open a.csv or b.csv"),
        (r"Access denied: 'C:\\Users\\Ana Lind\\a.sav'", "Access denied: 'a.sav'"),
        (r"read \\server\share\pisa\a.sav, then D:/x/b.sav", "read a.sav, then b.sav"),
        ("f(table=~/embargo/a.csv, other=../embargo/b.csv)", "f(table=a.csv, other=b.csv)"),
    ],
)
def test_directories_are_removed(text, expected):
    assert redact_paths(text) == expected


@pytest.mark.parametrize(
    "text",
    ["mean/mean and/or 3/4", "https://example.org/a/b", "a / b / c", "</pre><b>x</b>", "(a)/(b)/c", "N/A"],
)
def test_other_slashes_are_unchanged(text):
    assert redact_paths(text) == text

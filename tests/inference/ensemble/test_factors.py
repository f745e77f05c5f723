import pytest

from multiverse.inference.ensemble.factors import find_factors
from tests.results.synthetic import make_grid

CHOICES = {"a": ["0", "1", "2"], "b": ["0", "1"], "c": ["0", "1"], "d": ["0", "1"], "e": ["0", "1"]}


@pytest.mark.parametrize(
    ("is_included", "expected"),
    [
        (lambda a, b, c, d, e: True, "a|b|c|d|e"),
        (lambda a, b, c, d, e: b == d, "a|b + d|c|e"),
        (lambda a, b, c, d, e: b == c and d == e, "a|b + c|d + e"),
        (lambda a, b, c, d, e: b == c == e, "a|b + c + e|d"),
        (lambda a, b, c, d, e: (a == 2) == b, "a + b|c|d|e"),
        (lambda a, b, c, d, e: b == c and not (a and d), "a|b + c|d|e"),
        (lambda a, b, c, d, e: (a == 1) * b + b * c + c * d + d * e == 0, "a|b|c|d|e"),
        (lambda a, b, c, d, e: a + b + c + d + e != 6, "a|b|c|d|e"),
    ],
)
def test_only_choices_that_cannot_change_alone_are_merged(is_included, expected):
    grid = make_grid(CHOICES, keep=lambda cell: is_included(*map(int, cell.values())))
    assert "|".join(factor.name for factor in find_factors(grid.cells)) == expected


def test_the_missing_cells_of_a_sample_tie_nothing():
    grid = make_grid(CHOICES, keep=lambda cell: cell["b"] == cell["c"], sampled=True)
    assert [factor.name for factor in find_factors(grid.cells)] == list(CHOICES)

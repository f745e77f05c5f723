"""Aggregation of data errors, so that all are reported together."""

from collections.abc import Callable, Iterable

from multiverse.errors import DataError

MAX_PROBLEMS = 30


def map_collecting_errors[Input, Result](
    function: Callable[[Input], Result], inputs: Iterable[Input]
) -> list[Result]:
    """Apply `function` to all `inputs`, then raise one `DataError` with the problems of all failed calls."""
    results: list[Result] = []
    problems: dict[str, None] = {}
    for value in inputs:
        try:
            results.append(function(value))
        except DataError as error:
            problems |= dict.fromkeys(error.problems)
    if len(problems) > MAX_PROBLEMS + 1:
        raise DataError(
            *list(problems)[:MAX_PROBLEMS], f"There are {len(problems) - MAX_PROBLEMS:,} more problems."
        )
    if problems:
        raise DataError(*problems)
    return results

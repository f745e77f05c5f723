"""Shapley values of the choices on the way from one universe to another, with unavailable coalitions.

A coalition is the set of choices that already have the target's option. An order of the choices is a path
from the empty coalition to the full one, and a choice's effect is its step averaged over the paths.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import factorial

import numpy as np

from multiverse.arrays import FloatArray

type Coalition = frozenset[str]


@dataclass(frozen=True)
class ChoiceEffects:
    """The `effects` by choices, which sum to the whole change, and the share of the orders that they use.

    Each key is one choice. If no order is available, the one key is all choices, and `order_share` is 0.
    """

    effects: Mapping[tuple[str, ...], FloatArray]
    order_share: float


def list_coalitions(choices: Sequence[str]) -> list[Coalition]:
    """List all subsets of `choices` by ascending size."""
    return [frozenset(subset) for size in range(len(choices) + 1) for subset in combinations(choices, size)]


def iter_paths(choices: Sequence[str], available: Collection[Coalition]) -> Iterator[list[Coalition]]:
    """Yield a few paths through `available` coalitions: each rotation of `choices`, forward and reversed.

    In a path and its reverse, every choice comes once before and once after every other, so their mean is
    the Shapley value if no three choices interact. An unavailable step is postponed.
    """
    remaining_counts = _count_paths(choices, available, is_forward=False)
    if not remaining_counts[frozenset()]:
        return
    for start in range(len(choices)):
        rotation = [*choices[start:], *choices[:start]]
        for order in (rotation, rotation[::-1]):
            path = [frozenset[str]()]
            while len(path[-1]) < len(choices):
                successors = (path[-1] | {choice} for choice in order if choice not in path[-1])
                path.append(next(coalition for coalition in successors if remaining_counts[coalition]))
            yield path


def compute_choice_effects(choices: Sequence[str], values: Mapping[Coalition, FloatArray]) -> ChoiceEffects:
    """Average each choice's step over the orders whose coalitions are all in `values`.

    `values` must have the empty and the full coalition. With all coalitions these are the Shapley values.
    """
    empty, full = frozenset[str](), frozenset(choices)
    preceding_counts = _count_paths(choices, values, is_forward=True)
    remaining_counts = _count_paths(choices, values, is_forward=False)
    path_count = preceding_counts[full]
    if not path_count:
        return ChoiceEffects({tuple(choices): values[full] - values[empty]}, 0.0)
    effects: dict[tuple[str, ...], FloatArray] = {
        (choice,): np.zeros_like(values[empty]) for choice in choices
    }
    for coalition in values:
        for choice in full - coalition:
            successor = coalition | {choice}
            weight = preceding_counts[coalition] * remaining_counts[successor] / path_count
            if weight:
                effects[choice,] += weight * (values[successor] - values[coalition])
    return ChoiceEffects(effects, path_count / factorial(len(choices)))


def _count_paths(
    choices: Sequence[str], available: Collection[Coalition], is_forward: bool
) -> Counter[Coalition]:
    """Count the paths through `available` from the empty coalition to each, or from each to the full one."""
    counts = Counter({frozenset(() if is_forward else choices): 1})
    for coalition in sorted(available, key=len, reverse=not is_forward):
        changed_choices = coalition if is_forward else set(choices) - coalition
        counts[coalition] += sum(counts[coalition ^ {choice}] for choice in changed_choices)
    return counts

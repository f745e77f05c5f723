"""Estimate bias and coverage of a simulated BDIFF by anchoring method, with instruction assigned by class.

    python -m benchmarks.validation.instruction_anchors [--replications 400]

There are 100 classes of 20 and 20 two-parameter items. Classes differ in ability, and in each item's
difficulty (SD 0.2). The untaught have a mean lower by 0.5. The studied item has slope 1 and BDIFF 0.5. In the
second design, 4 of the 19 items that are candidate anchors have that BDIFF too.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from multiverse.diagnostics import instructional_sensitivity

BDIFF, ITEM_COUNT, CLASS_COUNT, CLASS_SIZE = 0.5, 20, 100, 20
SLOPES, DIFFICULTIES = np.resize([1.0, 1.4, 0.8], ITEM_COUNT), np.sin(np.arange(ITEM_COUNT))
# (anchoring method, whether the errors are clustered by class)
METHODS = (("purified", True), ("single", True), ("others", True), ("purified", False))


def run_replication(sensitive_anchor_count: int, seed: int) -> Iterator[pd.DataFrame]:
    generator = np.random.default_rng([sensitive_anchor_count, seed])
    class_indices = np.repeat(np.arange(CLASS_COUNT), CLASS_SIZE)
    is_untaught = class_indices % 2
    ability = generator.normal(0, 0.5, CLASS_COUNT)[class_indices] + generator.normal(
        -0.5 * is_untaught, 0.75**0.5
    )
    difficulties = generator.normal(DIFFICULTIES, 0.2, (CLASS_COUNT, ITEM_COUNT))[class_indices]
    difficulties[:, : 1 + sensitive_anchor_count] += BDIFF * is_untaught[:, None]
    is_correct = generator.random(difficulties.shape) < expit(SLOPES * (ability[:, None] - difficulties))
    for anchoring, is_clustered in METHODS:
        steps = instructional_sensitivity(
            pd.DataFrame(is_correct).add_prefix("item"),
            pd.DataFrame({"topic": 1 - is_untaught}),
            {"item0": "topic"},
            clusters=pd.Series(class_indices) if is_clustered else None,
            anchoring=anchoring,
        ).steps
        yield steps.assign(sensitive=sensitive_anchor_count, anchoring=anchoring, clustered=is_clustered)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replications", type=int, default=400)
    seeds = range(parser.parse_args().replications)
    steps = pd.concat(
        table
        for sensitive_anchor_count in (0, 4)
        for seed in seeds
        for table in run_replication(sensitive_anchor_count, seed)
    )
    steps = steps.assign(error=steps.bdiff - BDIFF, covers=(steps.lower < BDIFF) & (steps.upper > BDIFF))
    table = steps.groupby(["sensitive", "anchoring", "clustered"], sort=False).agg(
        estimates=("error", "size"),
        bias=("error", "mean"),
        sd=("error", "std"),
        se=("se", "mean"),
        coverage=("covers", "mean"),
    )
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()

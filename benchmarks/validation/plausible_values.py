"""The bias of a slope, a gap and the between-school share that are computed from plausible values.

Usage: python -m benchmarks.validation.plausible_values
"""

import numpy as np

from tests.scaling.conditioning.school_study import compare_with_truth, simulate_schools

COUNTRIES = tuple(f"C{number:02}" for number in range(12))
DESIGNS = {
    "100 schools of 25": {"school_sizes": [25] * 100, "school_sd": 0.5},
    "600 schools of 4": {"school_sizes": [4] * 600, "school_sd": 0.5},
    "600 schools of 4, no school effect": {"school_sizes": [4] * 600, "school_sd": 0.0, "context": 0.0},
    "200 schools of 1 to 40, skewed effects": {
        "school_sizes": [1, 2, 5, 12, 40] * 40,
        "school_sd": 0.7,
        "skew": 0.3,
    },
    "12 schools of 20": {"school_sizes": [20] * 12, "school_sd": 0.5},
}


def main() -> None:
    print(
        "design | conditioning | slope | gap | between-school share (true, estimated, SE of the difference)"
    )
    for seed, (name, settings) in enumerate(DESIGNS.items()):
        data = simulate_schools(**settings, seed=seed, countries=COUNTRIES)
        for conditioning in ("full", "universe"):
            true, estimated = compare_with_truth(data, conditioning=conditioning)
            errors = (estimated - true).std(axis=0, ddof=1) / np.sqrt(len(COUNTRIES))
            cells = [
                f"{true_mean:.1f}, {estimated_mean:.1f} ({error:.1f})"
                for true_mean, estimated_mean, error in zip(
                    true.mean(axis=0), estimated.mean(axis=0), errors, strict=True
                )
            ]
            print(" | ".join([name, conditioning, *cells]))


if __name__ == "__main__":
    main()

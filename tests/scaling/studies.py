"""Helpers that build small studies, run them and index their results."""

import numpy as np
import pandas as pd

import multiverse

NO_EFFECTS = {"dif_sd": 0, "drift_sd": 0, "cycle_dif_sd": 0}
NO_MISSING = {"omitted": 0, "not_reached": 0}
DIF_OPTIONS = ["ignore", "anchored", "partial", "purify", "separate"]
LINKING_OPTIONS = [
    "mean-mean",
    "mean-geometric-mean",
    "mean-sigma",
    "haberman",
    "haebara",
    "stocking-lord",
    "alignment",
]
TREND_OPTIONS = ["original", "marginal", "national", "concurrent"]
_ROW_KEYS = ["country", "cycle", "from_cycle", "to_cycle", "statistic"]


def run_allowing_failures(data, choices=None, **settings):
    """Run a spec, by default without errors. Failed universes are allowed."""
    option_lists = {
        name: value if isinstance(value, list) else [value] for name, value in (choices or {}).items()
    }
    spec = {"data": data, "choices": option_lists or {"irf": ["2pl"]}, "errors": []} | settings
    return multiverse.run(spec, workers=1, cache=False)


def run_spec(data, choices=None, **settings):
    """Run a spec, by default without errors, and assert that no universe failed."""
    results = run_allowing_failures(data, choices, **settings)
    assert results.failed.empty, results.failed["message"].tolist()
    return results


def index_results(results, table="estimates", columns="estimate"):
    """Return `columns` of `estimates` or `trends`, indexed by the listed choices and the row keys."""
    frame = getattr(results, table)
    keys = [*results.levels, *(key for key in _ROW_KEYS if key in frame)]
    return frame.astype(dict.fromkeys(keys, str)).set_index(keys)[columns].sort_index()


def compare_with_truth(frame, truth):
    """Return `frame` (estimates or trends) with the column `gap`: estimate minus simulated truth."""
    keys = [key for key in _ROW_KEYS if key in truth]
    long_truth = truth.melt(keys, ["mean", "sd"], "statistic", "truth")
    merged = frame.astype(dict.fromkeys([*keys, "statistic"], str)).merge(long_truth, on=[*keys, "statistic"])
    assert len(merged) == len(frame) > 0
    return merged.assign(gap=merged["estimate"] - merged["truth"])


def edit_data(simulation, responses=None, items=None, **overrides):
    """Return a simulation's `data` section with tables or keys replaced. A None value removes its key."""
    responses = simulation.responses if responses is None else responses
    section = (
        simulation.data()
        | {"responses": responses, "items": simulation.items if items is None else items}
        | overrides
    )
    return {key: value for key, value in section.items() if value is not None}


def join_notices(results):
    return " ".join(results.notices["notice"])


def simulate_gpcm_study(slopes, steps, means, sds, students, seed=0):
    """Simulate complete, unweighted GPCM data. `steps[item]` lists an item's step difficulties."""
    generator = np.random.default_rng(seed)
    country = np.repeat(np.arange(len(means)), students)
    ability = generator.normal(np.array(means)[country], np.array(sds)[country])
    columns = {"country": [f"C{index}" for index in country], "weight": 1.0, "ability": ability}
    names = [f"Q{index:03}" for index in range(len(slopes))]
    for name, slope, difficulties in zip(names, slopes, steps, strict=True):
        scores = np.arange(len(difficulties) + 1)
        logits = slope * (np.outer(ability, scores) - np.r_[0, np.cumsum(difficulties)])
        columns[name] = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)
    items = pd.DataFrame({"item": names, "max_score": [len(difficulties) for difficulties in steps]})
    return {"responses": pd.DataFrame(columns), "items": items, "country": "country", "weight": "weight"}


def to_reporting_scale(means, sds):
    """Return `means` and `sds` transformed to the default reporting scale."""
    means, sds = np.asarray(means, float), np.asarray(sds, float)
    points_per_logit = 100 / np.sqrt(np.mean(sds**2) + np.var(means))
    return 500 + points_per_logit * (means - means.mean()), points_per_logit * sds

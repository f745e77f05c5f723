"""Bundles: named sets of options that approximate how a programme scales its data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Bundle:
    """A named set of options, in the syntax of the `choices` section. An omitted choice is at its default.

    `caveat` states how the bundle differs from the procedure that it is named after.
    """

    title: str
    options: Mapping[str, Any]
    caveat: str


FIRST_TIMSS_INDICATOR_YEAR = 2023
_FIRST_PIRLS_INDICATOR_YEAR = 2021

_TIMSS_2019 = Bundle(
    "TIMSS up to 2019",
    {
        "irf": "3pl",
        "not_reached": "two-step",
        "dif": "anchored",
        "trend": "concurrent",
        "calibrate_on": "common",
    },
    "TIMSS calibrates two cycles at a time, under priors of its own, maps the result onto the published "
    "scale of the earlier one, and conditions on background and on other domains.",
)
_INDICATOR_OPTIONS = {"irf": "3pl", "omitted": "indicator", "dif": "ignore", "trend": "concurrent"}

BUNDLES: Mapping[str, Bundle] = {
    "pisa-2012": Bundle(
        "PISA up to 2012",
        {
            "irf": "1pl",
            "not_reached": "two-step",
            "dif": "anchored",
            "linking": "mean-mean",
            "trend": "original",
        },
        "PISA calibrated on a subsample of students, corrected for booklet effects, deleted some items "
        "nationally, and conditioned on background and on other domains.",
    ),
    "pisa-2015": Bundle(
        "PISA since 2015",
        {"irf": "2pl", "not_reached": "covariate", "dif": "partial", "trend": "concurrent"},
        "PISA's groups are countries by language, experts review the freed items, groups may share freed "
        "parameters, many trend items keep slope 1, and it conditions on background and on other domains.",
    ),
    "timss": replace(
        _TIMSS_2019,
        title="TIMSS",
        caveat="It is timss-2023 if the latest cycle is known to be of 2023 or later, and else timss-2019.",
    ),
    "design-based": Bundle(
        "Design-based recommendation",
        {
            "irf": "1pl",
            "not_reached": "wrong",
            "dif": "separate",
            "linking": "mean-mean",
            "trend": "marginal",
            "dependence": "resampled",
        },
        "Robitzsch and Lüdtke ask for a linking function that drops no item, but name none.",
    ),
    "timss-2019": _TIMSS_2019,
    "timss-2023": Bundle("TIMSS since 2023", _INDICATOR_OPTIONS, _TIMSS_2019.caveat),
    "pirls": Bundle(
        "PIRLS",
        _INDICATOR_OPTIONS,
        "PIRLS 2021 has indicators by item format and by purpose or process, which two cycles share. It "
        "conditions on background. If the latest cycle is known to be earlier, the options are "
        "those of timss-2019.",
    ),
    "icils": Bundle(
        "ICILS",
        {
            "irf": "1pl",
            "not_reached": "ignored",
            "dif": "ignore",
            "linking": "mean-mean",
            "trend": "original",
        },
        "ICILS links each cycle to the one before, on link items that it selects, deletes some items "
        "nationally, and conditions on background.",
    ),
}


def select_bundles(requested_names: Collection[str], latest_year: int | None) -> dict[str, Bundle]:
    """Return the bundles for data whose latest cycle is of `latest_year`, which is None if unknown.

    A bundle that is not requested is left out if a requested or earlier one has the same options.
    """
    bundles = dict(BUNDLES)
    has_indicators = latest_year is not None and latest_year >= FIRST_TIMSS_INDICATOR_YEAR
    bundles["timss"] = BUNDLES["timss-2023" if has_indicators else "timss-2019"]
    if latest_year is not None and latest_year < _FIRST_PIRLS_INDICATOR_YEAR:
        caveat = _TIMSS_2019.caveat.replace("TIMSS", "PIRLS").replace(" and on other domains", "")
        bundles["pirls"] = Bundle("PIRLS up to 2016", _TIMSS_2019.options, caveat)
    used_options = [bundles[name].options for name in requested_names]
    selected = {}
    for name, bundle in bundles.items():
        if name in requested_names or bundle.options not in used_options:
            selected[name] = bundle
            used_options.append(bundle.options)
    return selected

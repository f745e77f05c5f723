"""The options that the null multiverse crosses, and the subsets of their grid."""

from itertools import combinations

# The first option of a choice is its baseline. Every `linking` acts under `separate`.
OPTIONS = {
    "dif": [
        "separate",
        "ignore",
        "anchored",
        "partial",
        "purify",
        {"fixed": {"step_form": "absolute"}},
    ],
    "linking": [
        "haebara",
        {"haebara": {"power": 1}},
        {"haebara": {"power": 0.5}},
        "mean-mean",
        "mean-geometric-mean",
        "mean-sigma",
        "haberman",
        {"haberman": {"power": 1}},
        {"haberman": {"power": 0.5}},
        {"haberman": {"form": "intercepts"}},
        "stocking-lord",
        "alignment",
    ],
    "trend": [
        "original",
        "marginal",
        "national",
        "concurrent",
        {"original": {"joint": True}},
        {"marginal": {"joint": True}},
        {"national": {"joint": True}},
    ],
    "item_set": [
        "all",
        {"where": {"domain": ["A", "B"]}},
        {"without": {"unit": "U02"}},
        {"each_without": "process"},
        "position",
    ],
    "calibrate_on": ["all", "common", {"countries": ["C02", "C03"]}],
}
# Without DIF the default cutoffs flag no item. These are below numerical error, so items are flagged.
LOW_CUTOFF_OPTIONS = [{"partial": {"cutoff": 1e-9}}, {"purify": {"cutoff": 1e-9}}]

# The pairs of choices that may both differ from their baselines in a cell.
_ALL_PAIRS = list(combinations(OPTIONS, 2))
CROSSED_PAIRS = {
    "full": _ALL_PAIRS,
    "reduced": [
        pair for pair in _ALL_PAIRS if pair not in {("linking", "item_set"), ("linking", "calibrate_on")}
    ],
    "covering": [("dif", "trend")],
}


def get_option_name(option):
    return option if isinstance(option, str) else next(iter(option))


def _is_applicable(option, settings):
    """Return whether `option` can act on data that were simulated with `settings`."""
    match option:
        case "position":
            return settings.positions
        case "common":
            return bool(settings.entering_countries or settings.leaving_countries)
        case {"original": {"joint": True}} | {"marginal": {"joint": True}} | {"national": {"joint": True}}:
            return settings.cycles > 2
    return True


def build_grid(settings, grid, option_filter, *, has_low_cutoffs):
    """Return the spec's `choices` and `exclude` for the key `grid` of `CROSSED_PAIRS`.

    `option_filter` maps a choice to the option names to keep; the first one kept becomes the baseline.
    Return None if it leaves a choice without an option that is applicable under `settings`.
    """
    candidates = OPTIONS | {"dif": OPTIONS["dif"] + (LOW_CUTOFF_OPTIONS if has_low_cutoffs else [])}
    choices = {
        choice: [
            option
            for option in options
            if _is_applicable(option, settings)
            and (choice not in option_filter or get_option_name(option) in option_filter[choice])
        ]
        for choice, options in candidates.items()
    }
    if not all(choices.values()):
        return None
    selectors = {choice: _build_non_baseline_selectors(options) for choice, options in choices.items()}
    exclusions = [
        {choice: selectors[choice] for choice in pair}
        for pair in _ALL_PAIRS
        if pair not in CROSSED_PAIRS[grid] and all(selectors[choice] for choice in pair)
    ]
    return {"choices": choices, "exclude": exclusions}


def _build_non_baseline_selectors(options):
    """Return selectors of all `options` but the first. A bare name matches every option of that name."""
    baseline_name = get_option_name(options[0])
    variants = [option for option in options[1:] if get_option_name(option) == baseline_name]
    return variants + sorted({get_option_name(option) for option in options} - {baseline_name})

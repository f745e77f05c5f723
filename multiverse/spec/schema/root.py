"""The top-level keys of a spec, and the `EstimationRequest` that they define."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from annotated_types import Interval
from pydantic import BeforeValidator, Field, model_validator

from multiverse.spec.grid.bundles import BUNDLES
from multiverse.spec.problems import ProblemCollector
from multiverse.spec.requests import ErrorRequest, EstimationRequest, ScaleRequest
from multiverse.spec.schema.base import SpecModel, StringList
from multiverse.spec.schema.official import OfficialSpec, expand_official_shorthand
from multiverse.spec.schema.statistics import check_level_scale, parse_statistics
from multiverse.spec.schema.validation import format_unknown_name, validate_value
from multiverse.spec.yaml_parser import list_entries

MAX_UNIVERSES = 100_000
MAX_SUBGROUPS = 12

WeightingScheme = Literal["equal", "declared", "aic", "bic", "stacking"]
ErrorComponent = Literal["sampling", "linking", "corrected-linking"]


class ScaleSpec(SpecModel):
    """The reporting scale, set on the equally weighted mixture of the first cycle's countries."""

    mean: float = 500.0
    """The mean of the mixture."""
    sd: Annotated[float, Field(gt=0)] = 100.0
    """The SD of the mixture."""
    plausible_values: Annotated[str, Field(min_length=1)] | None = None
    """A pattern of columns, such as `PV*READ`, whose mean and SD the mixture gets."""
    countries: StringList = ()
    """The countries in the mixture, if not all."""
    intercept: float | None = None
    """A in A + B theta, on the metric of the item parameters of `dif: fixed`. Nothing is standardised."""
    slope: Annotated[float, Field(gt=0)] | None = None
    """B in A + B theta."""

    @property
    def linear_map(self) -> tuple[float, float] | None:
        return None if self.intercept is None or self.slope is None else (self.intercept, self.slope)

    @model_validator(mode="after")
    def _check_scale_definition(self) -> Self:
        moment_keys = self.model_fields_set & {"mean", "sd"}
        if (self.intercept is None) != (self.slope is None):
            raise ValueError("give both `intercept` and `slope`")
        if self.linear_map and (moment_keys or self.plausible_values or self.countries):
            raise ValueError(
                "`intercept` and `slope` exclude `mean`, `sd`, `plausible_values` and `countries`"
            )
        if moment_keys and self.plausible_values:
            raise ValueError("give either `plausible_values`, or `mean` and `sd`")
        if len(moment_keys) == 1:
            raise ValueError("give both `mean` and `sd`")
        return self


class WeightingSpec(SpecModel):
    """How universes are weighted in the summaries."""

    scheme: WeightingScheme | None = None
    """The weighting scheme. The default is `declared` where weights are declared, and else `equal`."""
    declared: Any = None
    """Relative shares, as `{CHOICE: {OPTION: WEIGHT}}`."""
    held_out: bool = False
    """Whether to compute held-out likelihoods under another scheme, so that stacking can be compared."""

    @model_validator(mode="after")
    def _check_declared_weights(self) -> Self:
        if self.scheme == "declared" and self.declared is None:
            raise ValueError("give the weights, as in `weighting: {declared: {irf: {1pl: 2, 2pl: 1}}}`")
        return self


def _expand_scheme_shorthand(value: Any) -> Any:
    return {"scheme": value} if isinstance(value, str) else value


def _expand_level_list(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(level, str | int | float) for level in value):
        return {level: level for level in value}
    return value


class BySpec(SpecModel):
    """Subgroups of students within each country, such as girls and boys."""

    column: Annotated[str, Field(min_length=1)]
    """The column or background variable that holds each student's subgroup."""
    quantiles: Annotated[int, Interval(ge=2, le=MAX_SUBGROUPS)] | None = None
    """Splits a numeric column into this many groups Q1, Q2, ... of equal weight in each country and cycle."""
    levels: Annotated[
        dict[str, Annotated[str, Field(min_length=1)]] | None,
        BeforeValidator(
            _expand_level_list, json_schema_input_type=dict[str, str | float] | list[str | float]
        ),
    ] = None
    """The values to report, in order, or a name for each. Values of one name are one subgroup."""
    base: str | None = None
    """The subgroup that gaps are measured from: by default the last in `levels`, or the lowest value."""


def _expand_column_shorthand(value: Any) -> Any:
    return {"column": value} if isinstance(value, str) else value


@dataclass(frozen=True)
class TopLevelKey:
    """A top-level key. If `annotation` is None, a dedicated parser validates the value."""

    description: str
    annotation: Any = None


TOP_LEVEL_KEYS = {
    "title": TopLevelKey("The heading of the report.", str),
    "data": TopLevelKey("Where the responses are, and how to read them."),
    "choices": TopLevelKey("The options to cross. A choice that is left out takes its default."),
    "exclude": TopLevelKey("Cells of the grid that are not run."),
    "reference": TopLevelKey("The universe that others are compared with. By default, the first options."),
    "bundles": TopLevelKey("Named sets of options that are run for comparison, even if the grid lacks them."),
    "statistics": TopLevelKey("What to estimate for each group, such as mean, p10 or {slope: ESCS}."),
    "by": TopLevelKey(
        "A column whose subgroups get statistics and gaps.",
        Annotated[BySpec, BeforeValidator(_expand_column_shorthand, json_schema_input_type=str | BySpec)],
    ),
    "scale": TopLevelKey("The reporting scale. By default, mean 500 and SD 100.", ScaleSpec),
    "official": TopLevelKey(
        "The official plausible values and link errors, or `false` for no official results.",
        Annotated[
            OfficialSpec | None,
            BeforeValidator(expand_official_shorthand, json_schema_input_type=bool | OfficialSpec),
        ],
    ),
    "errors": TopLevelKey("The errors to compute. By default, sampling and linking."),
    "refit": TopLevelKey("Whether to refit every replicate in full, as a check of the errors.", bool),
    "weighting": TopLevelKey(
        "How universes are weighted.", Annotated[WeightingSpec, BeforeValidator(_expand_scheme_shorthand)]
    ),
    "claims": TopLevelKey(
        "Statements to test in every universe, such as 'FIN above CAN' or 'DEU fell'.", StringList
    ),
    "sample": TopLevelKey(
        "Run a balanced sample of this many universes.", Annotated[int, Interval(ge=1, le=MAX_UNIVERSES)]
    ),
    "diagnostics": TopLevelKey("The analyses that `multiverse diagnose` runs, each with its settings."),
    "seed": TopLevelKey("Seeds every random step.", Annotated[int, Interval(ge=0, lt=2**32)]),
}


@dataclass(frozen=True)
class TopLevelSettings:
    title: str | None
    request: EstimationRequest
    weighting: str
    claims: tuple[str, ...]
    sample: int | None
    by: BySpec | None
    bundles: tuple[str, ...]
    official: OfficialSpec | None


def parse_top_level_settings(
    tree: Mapping[str, Any], problems: ProblemCollector, is_official_only: bool = False
) -> TopLevelSettings:
    """Parse all keys but those of the data and the grid. An invalid value is reported and defaulted.

    If `is_official_only`, cut scores refer to the official scale, whatever the reporting scale is.
    """
    for name in tree:
        if name not in TOP_LEVEL_KEYS:
            problems.add((name,), format_unknown_name("key", name, TOP_LEVEL_KEYS))
    values = {
        name: validate_value(key.annotation, tree[name], (name,), problems)
        for name, key in TOP_LEVEL_KEYS.items()
        if name in tree and key.annotation is not None
    }
    scale: ScaleSpec = values.get("scale") or ScaleSpec()
    weighting: WeightingSpec = values.get("weighting") or WeightingSpec()
    scheme = weighting.scheme or ("equal" if weighting.declared is None else "declared")
    # An invalid scale has been reported already, and must not also be reported as missing.
    is_scale_invalid = "scale" in values and values["scale"] is None
    has_scale = (
        is_scale_invalid
        or bool(scale.plausible_values or scale.linear_map)
        or "mean" in scale.model_fields_set
    )
    statistics = parse_statistics(
        tree.get("statistics", ["mean", "sd"]), tree.get("data"), has_scale or is_official_only, problems
    )
    official: OfficialSpec | None = values.get("official", OfficialSpec())
    check_level_scale(
        statistics,
        tree.get("data"),
        problems,
        has_stated_moments="mean" in scale.model_fields_set and not is_official_only,
        has_stated_pattern=bool(scale.plausible_values or (official and official.plausible_values)),
    )
    subgroups: BySpec | None = values.get("by")
    request = EstimationRequest(
        statistics=statistics,
        scale=ScaleRequest(
            scale.mean,
            scale.sd,
            scale.plausible_values,
            tuple(sorted(set(scale.countries))),
            is_explicit=bool(scale.model_fields_set - {"countries"}),
            linear_map=scale.linear_map,
        ),
        errors=_parse_errors(
            tree.get("errors", ["sampling", "linking"]), bool(values.get("refit")), problems
        ),
        needs_held_out=weighting.held_out or scheme == "stacking",
        seed=EstimationRequest.seed if values.get("seed") is None else values["seed"],
        subgroup_column=subgroups.column if subgroups else None,
        background_columns=(subgroups.column,) if subgroups else (),
    )
    return TopLevelSettings(
        title=values.get("title"),
        request=request,
        weighting=scheme,
        claims=values.get("claims") or (),
        sample=values.get("sample"),
        by=subgroups,
        bundles=_parse_bundle_names(tree.get("bundles", []), problems),
        official=official,
    )


def _parse_bundle_names(value: Any, problems: ProblemCollector) -> tuple[str, ...]:
    """Return the requested bundles, in the order of `BUNDLES`."""
    keyed_names = [
        (validate_value(str, element, key, problems), key)
        for element, key in list_entries(value, ("bundles",))
    ]
    for name, key in keyed_names:
        if name is not None and name not in BUNDLES:
            problems.add(key, format_unknown_name("bundle", name, BUNDLES))
    requested_names = {name for name, _ in keyed_names}
    return tuple(name for name in BUNDLES if name in requested_names)


def _parse_errors(value: Any, should_refit: bool, problems: ProblemCollector) -> ErrorRequest:
    components = {
        validate_value(ErrorComponent, element, key, problems)
        for element, key in list_entries(value, ("errors",))
    }
    is_corrected = "corrected-linking" in components
    return ErrorRequest(
        sampling="sampling" in components or is_corrected,
        linking="linking" in components or is_corrected,
        corrected_linking=is_corrected,
        refit=should_refit,
    )

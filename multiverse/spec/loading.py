"""Loading of a YAML file or a Python mapping into a validated `Spec`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from multiverse.errors import SpecError
from multiverse.spec.choice_parser import OptionEntry, create_default_entry, parse_choices
from multiverse.spec.option_parameters import get_parameter_values
from multiverse.spec.options import Catalog, Choice, PerValueShorthand
from multiverse.spec.problems import ProblemCollector, SourceMap
from multiverse.spec.requests import EstimationRequest
from multiverse.spec.schema.data import MIN_REPORTED_SIZE, DataSpec, OfficialDataSpec
from multiverse.spec.schema.diagnostics import parse_diagnostics
from multiverse.spec.schema.official import OfficialSpec
from multiverse.spec.schema.root import BySpec, TopLevelSettings, parse_top_level_settings
from multiverse.spec.schema.validation import validate_value
from multiverse.spec.selectors import SpecSelectors, parse_selectors
from multiverse.spec.yaml_parser import convert_mapping, parse_yaml_file


@dataclass(frozen=True)
class Spec:
    """A spec that has passed all validation that does not need the data.

    Paths in `data` are relative to the spec's directory. `weighting` is the effective scheme, `text` the
    YAML source, and `resolved` the spec with its defaults filled in, as JSON values. `official` is None
    if the spec turns the official results off, and `is_official_explicit` is true if it has that section.
    """

    title: str
    name: str
    directory: Path
    data: DataSpec
    choices: Mapping[str, tuple[OptionEntry, ...]]
    selectors: SpecSelectors
    request: EstimationRequest
    weighting: str
    claims: tuple[str, ...]
    sample: int | None
    by: BySpec | None
    bundles: tuple[str, ...]
    text: str
    resolved: dict[str, Any]
    source_map: SourceMap
    diagnostics: tuple[OptionEntry, ...] = ()
    official: OfficialSpec | None = None
    is_official_explicit: bool = False

    def replace_plausible_values(self, plausible_values: str | None) -> Spec:
        """Return a copy whose scale is set by `plausible_values`, a pattern that may come from a preset."""
        scale = replace(self.request.scale, plausible_values=plausible_values)
        resolved_scale = self.resolved["scale"] | {"plausible_values": plausible_values}
        return replace(
            self,
            request=replace(self.request, scale=scale),
            resolved=self.resolved | {"scale": resolved_scale},
        )


def load_spec(
    source: str | Path | Mapping[Any, Any],
    catalog: Catalog,
    load_analyses: Callable[[], Choice] | None = None,
    *,
    is_official_only: bool = False,
) -> Spec:
    """Read and validate a spec. Raises one `SpecError` with all problems, each with its line and key.

    `load_analyses` is called only if the spec has a `diagnostics` section. If it is None, that section
    is ignored. If `is_official_only`, nothing will be fitted, so the data need no items.
    """
    if isinstance(source, Mapping):
        name, directory = "multiverse", Path.cwd()
        parsed, problems = convert_mapping(source)
    else:
        path = Path(source).expanduser()
        name, directory = path.stem, path.absolute().parent
        parsed, problems = parse_yaml_file(path)
    if not isinstance(parsed.root, dict):
        message = "a spec is a mapping, with keys such as `data` and `choices`."
        raise SpecError(parsed.source_map.format_problem((), message))
    tree = {key: value for key, value in parsed.root.items() if value is not None}

    top_level = parse_top_level_settings(tree, problems, is_official_only)
    data = _parse_data(tree, OfficialDataSpec if is_official_only else DataSpec, problems)
    choices = parse_choices(tree.get("choices", {}), catalog, problems)
    selectors = parse_selectors(tree, catalog, problems)
    _check_selectors(selectors, choices, catalog, problems)
    diagnostics: tuple[OptionEntry, ...] = ()
    if load_analyses and "diagnostics" in tree:
        diagnostics = parse_diagnostics(tree["diagnostics"], load_analyses(), problems)
    problems.raise_if_any()
    assert data is not None

    options = [entry.option for entries in (*choices.values(), diagnostics) for entry in entries]
    option_columns = [column for option in options for column in option.get_background_columns()]
    regressors = top_level.request.associations.regressors
    background_columns = tuple(
        dict.fromkeys([*top_level.request.background_columns, *regressors, *option_columns])
    )
    request = replace(
        top_level.request,
        background_columns=background_columns,
        min_reported_size=data.min_group_size or MIN_REPORTED_SIZE,
    )
    top_level = replace(top_level, request=request)
    title = top_level.title or name
    return Spec(
        title=title,
        name=name,
        directory=directory,
        data=data,
        choices=choices,
        selectors=selectors,
        request=top_level.request,
        weighting=top_level.weighting,
        claims=top_level.claims,
        sample=top_level.sample,
        by=top_level.by,
        bundles=top_level.bundles,
        text=parsed.text,
        resolved=_serialize_spec(title, tree, data, choices, top_level),
        source_map=parsed.source_map,
        diagnostics=diagnostics,
        official=top_level.official,
        is_official_explicit=top_level.official is not None and "official" in tree,
    )


def _parse_data(
    tree: Mapping[str, Any], model: type[DataSpec], problems: ProblemCollector
) -> DataSpec | None:
    if "data" in tree:
        return validate_value(model, tree["data"], ("data",), problems)
    problems.add(
        ("data",), "this key is required. For the built-in data: `data: {example: pisa2006_reading}`."
    )
    return None


def _check_selectors(
    selectors: SpecSelectors,
    choices: Mapping[str, tuple[OptionEntry, ...]],
    catalog: Catalog,
    problems: ProblemCollector,
) -> None:
    for selector in selectors:
        entries = choices.get(selector.choice, (create_default_entry(catalog[selector.choice]),))
        # The expansion of a shorthand depends on the data, so `build_grid_space` checks those selectors.
        if entries and not any(isinstance(entry.option, PerValueShorthand) for entry in entries):
            selector.check_matches(entries, problems)


def _serialize_spec(
    title: str,
    tree: Mapping[str, Any],
    data: DataSpec,
    choices: Mapping[str, tuple[OptionEntry, ...]],
    top_level: TopLevelSettings,
) -> dict[str, Any]:
    """Return the spec with its defaults filled in. The keys are part of the format of manifest.json."""
    weighting = tree.get("weighting")
    resolved = {
        "title": title,
        # Dumped defaults would read as if every cycle had overridden the keys of `data`.
        "data": data.model_dump(mode="json", exclude_unset=True),
        "choices": {choice: list(map(_serialize_entry, entries)) for choice, entries in choices.items()},
        "exclude": tree.get("exclude", []),
        "reference": tree.get("reference", {}),
        "weighting": {
            "scheme": top_level.weighting,
            "declared": weighting.get("declared") if isinstance(weighting, dict) else None,
        },
        "claims": top_level.claims,
        "bundles": top_level.bundles,
        "sample": top_level.sample,
        "official": top_level.official and top_level.official.model_dump(),
        **_serialize_request(top_level.request, top_level.by),
    }
    return dict(json.loads(json.dumps(resolved, default=str)))


def _serialize_entry(entry: OptionEntry) -> dict[str, Any]:
    return {"label": entry.label, "name": entry.option.name, "parameters": get_parameter_values(entry.option)}


def _serialize_request(request: EstimationRequest, subgroups: BySpec | None) -> dict[str, Any]:
    scale, errors = request.scale, request.errors
    return {
        "statistics": [
            {
                "name": statistic.name,
                "kind": statistic.kind,
                "value": statistic.value,
                "subgroup": statistic.subgroup,
                "minus": statistic.base_subgroup,
            }
            for statistic in request.statistics
        ],
        "scale": {
            "mean": scale.mean,
            "sd": scale.sd,
            "plausible_values": scale.plausible_values,
            "countries": scale.countries,
            "is_stated": scale.is_explicit,
        }
        | (dict(zip(("intercept", "slope"), scale.linear_map, strict=True)) if scale.linear_map else {}),
        "errors": {
            "sampling": errors.sampling,
            "linking": errors.linking,
            "corrected": errors.corrected_linking,
            "refit": errors.refit,
        },
        "held_out": request.needs_held_out,
        "seed": request.seed,
        "by": subgroups and subgroups.model_dump(),
        "columns": request.background_columns,
    }

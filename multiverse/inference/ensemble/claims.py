"""Claims such as "FIN above CAN" or "DEU fell": their parser, and their evaluation over the grid."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray
from multiverse.errors import ResultsError, SpecError, format_list, suggest_name
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.comparisons import Contrast, build_contrast_table
from multiverse.inference.layout import Layout, get_statistic_index, list_panels, list_subgroups
from multiverse.inference.uncertainty import has_errors
from multiverse.spec.requests import WHOLE_GROUP

SYNTAX_HELP = (
    "Write 'A above B' or 'A below B', optionally with 'in CYCLE', or 'A rose' or 'A fell', optionally with "
    "'from CYCLE to CYCLE'. Add 'significantly', 'on STATISTIC' or, last, 'among SUBGROUP' as needed. "
    "For a gap, write 'SUBGROUP above SUBGROUP in COUNTRY'."
)


@dataclass(frozen=True)
class Claim:
    """The assertion that `contrast` has `sign`. `canonical_text` makes the statistic and cycles explicit."""

    text: str
    canonical_text: str
    contrast: Contrast
    sign: int
    requires_significance: bool


@dataclass(frozen=True)
class Verdict:
    """The result of testing a claim in every finished universe. `str(verdict)` is a short summary.

    The attributes are also the columns of the table `claims`.

    Attributes
    ----------
    claim : str
        The claim as it was written.
    reading : str
        The claim as it was parsed, with the default statistic and cycles made explicit.
    holds_everywhere : bool
        Whether the claim holds in every finished universe, whatever its weight. False if none finished.
    share : float
        The share of the weight, from 0 to 1, of the universes in which it holds. NaN if none has weight.
    holding : int
        The number of finished universes in which it holds.
    universes : int
        The number of finished universes.
    untestable : int
        The number of universes that lack an error that the claim requires. They count neither as holding
        nor as overturning it.
    holds_in_reference : bool or None
        Whether it holds in the reference universe. None if that has no results, or is untestable.
    fewest_changes : int or None
        The minimum number of options of the reference cell that must change to overturn the claim: 0 if
        it fails in the reference universe, and None if it fails in no universe.
    changes : str
        Those changes, as in "dif: separate; linking: haebara". Empty if there are none.
    overturned_by : str or None
        The id of the universe that those changes lead to. Of several equally near, it is the one in which
        the claim fails by the largest margin.
    whole_grid : bool
        Whether the whole grid was run. If not, a cell that was not run may overturn it with fewer changes.
    suppressed : bool
        Whether it concerns a subgroup that is too small to report. It is then untestable in every universe.
    """

    claim: str
    reading: str
    holds_everywhere: bool
    share: float
    holding: int
    universes: int
    untestable: int
    holds_in_reference: bool | None
    fewest_changes: int | None
    changes: str
    overturned_by: str | None
    whole_grid: bool
    suppressed: bool = False

    def __str__(self) -> str:
        if self.suppressed:
            return f"{self.reading}: suppressed, for too few students. It neither holds nor fails."
        if self.whole_grid or self.fewest_changes in (0, 1):
            return self._format_finding()
        return f"{self._format_finding()} Only a part of the grid was run."

    def _format_finding(self) -> str:
        if not self.universes:
            return f"{self.reading}: no universe finished."
        if self.holds_everywhere:
            return f"{self.reading}: holds in all {self.universes:,} universes that finished."
        sentence = f"{self.reading}: holds in {self.holding:,} of {self.universes:,} universes"
        sentence += f" ({self.share:.1%} of the weight)."
        if self.untestable:
            sentence += f" It cannot be tested in {self.untestable:,}."
        if self.fewest_changes is None:
            return sentence
        if self.fewest_changes == 0:
            return f"{sentence} It fails in the reference universe."
        if self.fewest_changes == 1:
            return f"{sentence} One change overturns it: {self.changes}."
        return f"{sentence} {self.fewest_changes} changes overturn it: {self.changes}."


def parse_claim(text: str, layout: Layout) -> Claim:
    """Parse a claim, or raise `SpecError`.

    By default the statistic is the mean (or else the first), the cycle is the latest with both countries,
    a trend runs from the country's first cycle to its last, and the subgroup is all students.
    """
    subgroup_labels = list_subgroups(layout)
    terms = _match_grammar(text, *_list_names(layout), subgroup_labels)
    subject, other, verb = terms["subject"], terms.get("other"), terms["verb"].lower()
    sign = 1 if verb in ("above", "rose") else -1
    subgroup, gap_country = terms.get("subgroup", WHOLE_GROUP), terms.get("gap_country")
    if gap_country:
        subgroup, reversed_gap = f"{subject} - {other}", f"{other} - {subject}"
        if subgroup not in subgroup_labels and reversed_gap in subgroup_labels:
            subgroup, sign = reversed_gap, -sign
    period = tuple(terms[name] for name in ("cycle", "earlier", "later") if name in terms)
    requires_significance = "significantly" in terms

    problems: list[str] = []
    if requires_significance and not has_errors(layout):
        problems.append("Significance needs errors. Add 'sampling' or 'linking' to `errors`.")
    countries = (gap_country, None) if gap_country else (subject, other)
    try:
        contrast = find_contrast(
            layout, *countries, period, terms.get("statistic"), subgroup, is_level=bool(gap_country)
        )
    except ResultsError as error:
        problems += error.problems
    if problems:
        raise SpecError(*(f"Claim '{text}': {problem}" for problem in problems))

    resolved_period = (
        (*layout.groups, *layout.trends)[contrast.row][1:] if len(list_panels(layout)) > 1 else ()
    )
    phrases = [
        subject,
        "significantly" if requires_significance else "",
        verb,
        other,
        f"in {gap_country}" if gap_country else "",
        _format_period(resolved_period),
        f"on {layout.statistics[contrast.statistic_index].name}",
        f"among {subgroup}" if "subgroup" in terms else "",
    ]
    return Claim(text, " ".join(filter(None, phrases)), contrast, sign, requires_significance)


def find_contrast(
    layout: Layout,
    country: str,
    other: str | None,
    period: tuple[str, ...],
    statistic: str | None,
    subgroup: str = WHOLE_GROUP,
    *,
    is_level: bool = False,
) -> Contrast:
    """Return the contrast `country` minus `other` in `period`, or raise `ResultsError`.

    If `other` is None, the contrast is the trend of `country`, or its value in one cycle if `is_level`.
    """
    countries, cycles, statistics = _list_names(layout)
    if statistic is None:
        statistic = get_default_statistic(layout)
    compared_countries = [country] if other is None else [country, other]
    name_checks = (
        ("country", compared_countries, countries),
        ("cycle", period, cycles),
        ("statistic", [statistic], statistics),
        ("subgroup", [subgroup], list_subgroups(layout)),
    )
    problems = [
        f"There is no {kind} '{name}'. {suggest_name(str(name), valid_names)}"
        for kind, names, valid_names in name_checks
        for name in names
        if name not in valid_names
    ]
    if country == other:
        problems.append(f"{country} cannot be compared with itself.")
    if problems:
        raise ResultsError(*problems)

    is_trend = (other is None and not is_level) or len(period) == 2
    candidate_panels = [
        panel
        for panel in list_panels(layout)
        if panel.is_trend == is_trend and set(compared_countries) <= set(panel.countries)
    ]
    matching_panels = [panel for panel in candidate_panels if period in ((), panel.period)]
    if not matching_panels:
        requested = " ".join(filter(None, ["trend" if is_trend else "comparison", _format_period(period)]))
        if candidate_panels:
            hint = f"There is one {format_list(_format_period(panel.period) for panel in candidate_panels)}."
        else:
            hint = "It needs two cycles." if is_trend else "They share no cycle."
        raise ResultsError(f"There is no {requested} for {' and '.join(compared_countries)}. {hint}")
    # Prefer the latest end, and then the earliest start.
    panel = max(
        matching_panels, key=lambda panel: (cycles.index(panel.period[-1]), -cycles.index(panel.period[0]))
    )
    return Contrast(
        panel.get_row_index(country),
        None if other is None else panel.get_row_index(other),
        get_statistic_index(layout, statistic, subgroup),
    )


def get_default_statistic(layout: Layout) -> str:
    names = [statistic.name for statistic in layout.statistics]
    return "mean" if "mean" in names else names[0]


def evaluate_claim(ensemble: Ensemble, weights: FloatArray, claim: Claim) -> Verdict:
    """Test the claim in every finished universe, and find the failing cell nearest to the reference."""
    contrasts = build_contrast_table(ensemble, claim.contrast)
    # The margin is the signed estimate, or the confidence limit on the failing side. NaN is untestable.
    margins = np.full(len(ensemble.universe_ids), np.nan)
    limit_column = "lower" if claim.sign > 0 else "upper"
    margin_column = limit_column if claim.requires_significance else "estimate"
    margins[contrasts.index] = claim.sign * contrasts[margin_column].to_numpy()
    # With the wrong sign, a claim fails even if its error is unknown.
    wrong_sign_indices = contrasts.index[claim.sign * contrasts["estimate"] <= 0]
    margins[wrong_sign_indices] = np.fmin(margins[wrong_sign_indices], 0)

    holding_mask, failing_mask = margins > 0, margins <= 0
    universe_count, holding_count = len(contrasts), int(holding_mask.sum())
    is_suppressed = bool(
        ensemble.layout.is_suppressed[claim.contrast.rows, claim.contrast.statistic_index].any()
    )
    share = (
        float(weights[holding_mask].sum() / weights[ensemble.is_finished].sum())
        if weights.any() and not is_suppressed
        else np.nan
    )
    change_count, changes, universe_id = _find_nearest_failure(ensemble, margins)
    reference_margin = np.nan if ensemble.reference_index is None else margins[ensemble.reference_index]
    return Verdict(
        claim=claim.text,
        reading=claim.canonical_text,
        holds_everywhere=0 < holding_count == universe_count,
        share=share,
        holding=holding_count,
        universes=universe_count,
        untestable=universe_count - holding_count - int(failing_mask.sum()),
        holds_in_reference=None if np.isnan(reference_margin) else bool(reference_margin > 0),
        fewest_changes=change_count,
        changes=changes,
        overturned_by=universe_id,
        whole_grid=ensemble.cells.sampling_frame_size is None,
        suppressed=is_suppressed,
    )


def build_verdict_table(verdicts: Iterable[Verdict]) -> pd.DataFrame:
    dtypes = dict.fromkeys(("claim", "reading", "changes", "overturned_by"), "str")
    dtypes |= dict.fromkeys(("holding", "universes", "untestable"), "int64")
    dtypes |= {
        "holds_everywhere": "bool",
        "whole_grid": "bool",
        "suppressed": "bool",
        "share": "float64",
        "holds_in_reference": "boolean",
        "fewest_changes": "Int64",
    }
    records = [asdict(verdict) for verdict in verdicts]
    return pd.DataFrame(records, columns=[field.name for field in fields(Verdict)]).astype(dtypes)


def read_verdicts(table: pd.DataFrame) -> list[Verdict]:
    """Read the verdicts from a table that `build_verdict_table` built."""
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    return [Verdict(**record) for record in records]


def _find_nearest_failure(ensemble: Ensemble, margins: FloatArray) -> tuple[int | None, str, str | None]:
    """Return (change count, changes, universe id) of the failing cell nearest to the reference cell.

    Ties go to the lowest of `margins[universe]`.
    """
    cells = ensemble.cells
    cell_margins = margins[cells.universe_indices]
    failing_cells = np.flatnonzero(cell_margins <= 0)
    if not len(failing_cells):
        return None, "", None
    is_changed = cells.option_indices[failing_cells] != cells.reference_cell
    nearest = np.lexsort((cell_margins[failing_cells], is_changed.sum(axis=1)))[0]
    cell = failing_cells[nearest]
    changes = [
        f"{choice}: {options[cells.option_indices[cell, choice_index]].label}"
        for choice_index, (choice, options) in enumerate(cells.grid_options.items())
        if is_changed[nearest, choice_index]
    ]
    return len(changes), "; ".join(changes), ensemble.universe_ids[cells.universe_indices[cell]]


def _list_names(layout: Layout) -> tuple[list[str], list[str], list[str]]:
    """Return the distinct countries, cycles and statistic names of a run."""
    countries, cycles = (list(dict.fromkeys(names)) for names in zip(*layout.groups, strict=True))
    return countries, cycles, list(dict.fromkeys(statistic.name for statistic in layout.statistics))


def _match_grammar(
    text: str, countries: list[str], cycles: list[str], statistics: list[str], subgroup_labels: list[str]
) -> dict[str, str]:
    """Return the terms of a claim by their role in the grammar, or raise `SpecError`."""
    stripped_text, significantly_count = re.subn(r"(?i)\s+significantly\b", "", text.strip())
    for pattern in _build_claim_patterns(countries, cycles, statistics, subgroup_labels):
        match = re.fullmatch(pattern, stripped_text)
        if match is None:
            continue
        terms = {role: term for role, term in match.groupdict().items() if term}
        named_statistics = {terms[role] for role in ("leading", "inner", "trailing") if role in terms}
        if len(named_statistics) > 1:
            raise SpecError(f"Claim '{text}': It names two statistics. Keep one.")
        if named_statistics:
            terms["statistic"] = named_statistics.pop()
        if significantly_count:
            terms["significantly"] = "yes"
        return terms
    raise SpecError(f"Claim '{text}' cannot be read. {SYNTAX_HELP}")


def _build_claim_patterns(
    countries: list[str], cycles: list[str], statistics: list[str], subgroup_labels: list[str]
) -> list[str]:
    """Return the regular expressions for a gap, a comparison and a trend, in order of precedence."""
    leading_statistic = rf"(?:(?P<leading>{'|'.join(map(re.escape, statistics))})\s+of\s+)?"
    country = _build_name_pattern("subject", countries)
    any_subgroup = "|".join(map(re.escape, subgroup_labels))
    direction = r"(?P<verb>(?i:above|below))"
    comparison = rf"{direction}\s+{_build_name_pattern('other', countries)}"
    gap = rf"{direction}\s+(?P<other>{any_subgroup})\s+in\s+{_build_name_pattern('gap_country', countries)}"
    trend = r"(?P<verb>(?i:rose|fell))"
    in_cycle = rf"in\s+{_build_name_pattern('cycle', cycles)}"
    from_to = (
        rf"from\s+{_build_name_pattern('earlier', cycles)}\s+to\s+{_build_name_pattern('later', cycles)}"
    )
    among = rf"(?:\s+among\s+{_build_name_pattern('subgroup', subgroup_labels)})?"

    forms = [(country, comparison, in_cycle, among), (country, trend, from_to, among)]
    # Subgroups and countries may both be numbers; a name that is both is then read as a country.
    if not any(label in countries for label in subgroup_labels):
        forms.insert(0, (f"(?P<subject>{any_subgroup})", gap, in_cycle, ""))
    return [
        rf"{leading_statistic}{subject}\s+{predicate}(?:\s+on\s+(?P<inner>\S+))?(?:\s+{period})?"
        rf"(?:\s+on\s+(?P<trailing>\S+))?{suffix}"
        for subject, predicate, period, suffix in forms
    ]


def _build_name_pattern(role: str, known_names: list[str]) -> str:
    """Return a named group that tries `known_names` first, longest first, as they may contain keywords."""
    alternatives = "|".join(map(re.escape, sorted(known_names, key=len, reverse=True)))
    return f"(?P<{role}>{alternatives}|.+?)"


def _format_period(period: tuple[str, ...]) -> str:
    return ("", "in {}", "from {} to {}")[len(period)].format(*period)

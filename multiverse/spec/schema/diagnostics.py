"""The `diagnostics:` section: the analyses to run, in the same syntax as options."""

from typing import Any

from multiverse.spec.choice_parser import OptionEntry, expand_expression, parse_option_expression
from multiverse.spec.options import Choice
from multiverse.spec.problems import ProblemCollector
from multiverse.spec.yaml_parser import list_entries


def parse_diagnostics(section: Any, analyses: Choice, problems: ProblemCollector) -> tuple[OptionEntry, ...]:
    """Parse the analyses. Each may occur once, with one value per parameter, as its table names are fixed."""
    entries: list[OptionEntry] = []
    for element, key in list_entries(section, ("diagnostics",)):
        expression = parse_option_expression(element, key, analyses, problems, noun="analysis")
        if expression is None:
            continue
        name = expression.option_type.name
        multivalued_parameters = [
            parameter for parameter, values in expression.alternatives.items() if len(values) > 1
        ]
        for parameter in multivalued_parameters:
            problems.add((*key, name, parameter), "give one value: an analysis is run once.")
        if any(entry.option.name == name for entry in entries):
            problems.add(key, f"'{name}' is already listed. Keep one.")
        elif not multivalued_parameters:
            entries += expand_expression(expression, key, problems)
    return tuple(entries)

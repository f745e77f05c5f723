"""Descriptions of choices and options, taken from their definitions."""

from multiverse.inference.ensemble.factors import FACTOR_SEPARATOR
from multiverse.report.formatting import join_names
from multiverse.scaling.catalog import CHOICES
from multiverse.spec.option_parameters import get_description

_SHORT_DESCRIPTIONS = {
    "linking": "the linking function",
    "trend": "the trend method",
    "item_set": "the set of items",
}
"""Replacements for the descriptions that cannot be embedded in a sentence."""


def get_choice_description(choice: str) -> str:
    return CHOICES[choice].description if choice in CHOICES else ""


def format_choice(choice: str) -> str:
    """Format `choice` as a noun phrase, such as `the item response function (irf)`.

    The name of a factor of tied choices becomes `the combination of` their phrases.
    """
    if FACTOR_SEPARATOR in choice:
        return f"the combination of {join_names(map(format_choice, choice.split(FACTOR_SEPARATOR)))}"
    phrase = _SHORT_DESCRIPTIONS.get(choice) or get_choice_description(choice).rstrip(".")
    return f"{phrase[0].lower()}{phrase[1:]} ({choice})" if phrase else choice


def get_option_description(choice: str, name: str) -> str:
    options = CHOICES[choice].option_types if choice in CHOICES else ()
    return next((get_description(option) for option in options if option.name == name), "")

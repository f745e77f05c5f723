"""The typed configuration must follow the catalog of choices."""

from dataclasses import fields

from multiverse.scaling.catalog import CHOICES
from multiverse.scaling.universe_config import UniverseConfig


def test_fields_follow_the_choices_in_order():
    assert [field.name for field in fields(UniverseConfig)] == list(CHOICES)


def test_every_option_has_the_type_of_its_field():
    for field in fields(UniverseConfig):
        for option in CHOICES[field.name].option_types:
            assert issubclass(option, field.type), option

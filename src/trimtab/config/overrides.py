"""Merges what was given on the command line into the settings."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import TypeAdapter

from trimtab.config.settings import Settings
from trimtab.model.validation import validated


@dataclass(frozen=True, slots=True)
class Override:
    """Text replaces the setting. A list, from a flag that can be repeated, adds to it."""

    flag: str
    key: str  # section.name
    value: str | list[str]


def overridden(settings: Settings, overrides: Iterable[Override]) -> Settings:
    """Each value is checked as it would be in a file, and an error names its flag."""
    for override in overrides:
        section_name, name = override.key.split(".")
        alone = validated(TypeAdapter(Settings), {section_name: {name: override.value}}, override.flag)
        section, value = getattr(settings, section_name), getattr(getattr(alone, section_name), name)
        if isinstance(override.value, list):
            value = tuple(dict.fromkeys((*getattr(section, name), *value)))
        settings = settings.model_copy(update={section_name: section.model_copy(update={name: value})})
    return settings

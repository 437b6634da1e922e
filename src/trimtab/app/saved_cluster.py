"""A saved cluster under today's rules."""

from dataclasses import replace
from pathlib import Path

from trimtab.config.rules import ONLY_FOR_GUESTS
from trimtab.config.settings import Settings
from trimtab.model.errors import InputError
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot
from trimtab.planning.user_rules.apply import with_config_and_tags


def under_settings(saved: Snapshot, settings: Settings, config: Path | None) -> Snapshot:
    """A config's rules and labels replace those that it was saved with. Without one, it keeps its own."""
    relax = settings.search.relax
    if saved.platform == "kubernetes":
        if settings.rules and not settings.kubernetes:
            raise InputError(f"{config}: {ONLY_FOR_GUESTS}")
        return saved
    if config:
        return with_config_and_tags(_labelled(saved, settings), settings.user_rules(), relax)
    if any(rule.name in relax for rule in saved.user_rules or ()):
        kept = (rule for rule in saved.user_rules or () if rule.source in ("config", "pool"))
        return with_config_and_tags(saved, kept, relax)
    return saved


def _labelled(saved: Snapshot, settings: Settings) -> Snapshot:
    given = {match_node(name, saved.node_by_name): labels for name, labels in settings.nodes.labels.items()}
    if not given:
        return saved
    return replace(saved, nodes=tuple(replace(node, labels=given.get(node.name, {})) for node in saved.nodes))

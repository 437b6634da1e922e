"""A saved cluster under today's rules."""

from dataclasses import replace
from pathlib import Path

from trimtab.config.rules import ONLY_FOR_GUESTS
from trimtab.config.settings import Settings
from trimtab.model.cause import Cause
from trimtab.model.errors import InputError
from trimtab.model.kinds.platforms import Unmatched
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import closest
from trimtab.planning.user_rules.apply import with_config_and_tags

LABELS = "nodes.labels"


def under_settings(saved: Snapshot, settings: Settings, config: Path | None) -> Snapshot:
    """A config's rules and labels replace those that it was saved with. Without one, it keeps its own."""
    relax = settings.search.relax
    if saved.platform == "kubernetes":
        if settings.rules and not settings.kubernetes:
            raise InputError(f"{config}: {ONLY_FOR_GUESTS}")
        return saved
    if config:
        return with_config_and_tags(_labelled(saved, settings), settings.user_rules(), relax)
    has_unread_tags = saved.user_rules is None and any(each.tags for each in saved.workloads)  # by hand
    if has_unread_tags or any(rule.name in relax for rule in saved.user_rules or ()):
        kept = (rule for rule in saved.user_rules or () if rule.source in ("config", "pool"))
        return with_config_and_tags(saved, kept, relax)
    return saved


def _labelled(saved: Snapshot, settings: Settings) -> Snapshot:
    """A config without labels leaves the saved ones, which its rules may select by."""
    if not (labels := settings.nodes.labels):
        return saved
    names = saved.node_by_name
    given = {match_node(written, names): own for written, own in labels.items()}
    kept = (
        one for one in saved.warnings if not (isinstance(one, Cause) and one.facts.get("setting") == LABELS)
    )
    unmatched = (
        Cause(Unmatched.UNMATCHED_NODE, setting=LABELS, name=written, closest=closest(written, names))
        for written in labels
        if not match_node(written, names)
    )
    return replace(
        saved,
        nodes=tuple(replace(node, labels=given.get(node.name, {})) for node in saved.nodes),
        warnings=(*kept, *unmatched),
    )

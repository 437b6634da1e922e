"""`trimtab rules`: every rule in force, and whether it holds."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rich.text import Text

from trimtab.cli import inputs, output
from trimtab.cli.options import REACHING, Config, Json, SnapshotFile, with_setting_flags
from trimtab.cli.views.text import Part, columns, heading, line
from trimtab.config.override import Override
from trimtab.model.cause import Cause
from trimtab.model.errors import PlatformError
from trimtab.model.kinds.rules import RuleState
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.user_rules.listing import ListedRule, rules_in_force

STATES = {True: ("holds", "green"), False: ("violated", "red"), None: ("no guests", "yellow")}


@with_setting_flags(*REACHING)
def rules(
    overrides: list[Override], config: Config = None, snapshot: SnapshotFile = None, as_json: Json = False
) -> None:
    observed = inputs.cluster(config, snapshot, overrides).observe()
    layers = [(layer, rules_in_force(layer)) for layer in (observed, observed.inner) if layer]
    found = [rule for _, of_layer in layers for rule in of_layer]
    output.warn(observed.all_warnings)
    if as_json:
        documents = [asdict(rule) for rule in found]
        output.show_json({"verdict": _verdict(found), "rules": documents, "warnings": observed.all_warnings})
    else:
        output.show([*(row for layer in layers for row in _table(*layer)), heading(_verdict(found))])
    if observed.inner_unread:
        raise PlatformError(
            f"the rules of Kubernetes are missing, as it cannot be read: {observed.inner_unread}"
        )


def _verdict(found: Sequence[ListedRule]) -> Cause:
    if not found:
        return Cause(RuleState.NO_RULES)
    states = [rule.holds for rule in found]
    return Cause(
        RuleState.RULES_COUNTED,
        count=len(found),
        violated=states.count(False),
        unmatched=states.count(None) or None,
    )


def _table(snapshot: Snapshot, found: Sequence[ListedRule]) -> Iterator[Text]:
    """Trouble first. A cause has a line of its own."""
    if not found:
        return
    found = sorted(found, key=lambda rule: (rule.holds is not False, rule.holds is not None))
    titles = ("Rule", "State", "Kind", "Source", "Pods" if snapshot.platform == "kubernetes" else "Guests")
    title, *rows = columns([[(word, "bold") for word in titles], *(_row(snapshot, rule) for rule in found)])
    yield title
    for rule, row in zip(found, rows, strict=True):
        yield row
        if rule.reason:
            yield line("      ", rule.reason)
    yield line()


def _row(snapshot: Snapshot, entry: ListedRule) -> list[Part]:
    kind = f"{'hard' if entry.strict else 'soft'} {entry.kind}{', exclusive' * entry.exclusive}"
    guests = listed((snapshot.workload_by_id[key].label for key in entry.guests), most=4) or "none"
    where = (
        f" -> {listed(entry.nodes, 'or')}"
        if entry.nodes
        else f", by {entry.topology}"
        if entry.topology
        else ""
    )
    return [entry.name, STATES[entry.holds], kind, entry.source, guests + where]

"""A roll as a person reviews it."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from trimtab.cli.views.plan import unresolved_lines
from trimtab.cli.views.text import columns, heading, line
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted
from trimtab.planning.roll.plan import Roll


def roll_lines(roll: Roll, snapshot: Snapshot) -> Iterator[Text]:
    heads = Counter(each.node for each in snapshot.workloads)
    if roll.groups:
        yield heading("Groups, in order")
        yield from columns(
            [
                [str(number), counted(sum(heads[name] for name in group), "workload"), " ".join(group)]
                for number, group in enumerate(roll.groups, 1)
            ]
        )
        yield line()
    if roll.left_out:
        yield line(("Left out", "bold yellow"))
        yield from columns([[reason] for reason in roll.left_out.values()])
        yield line()
    for node in dict.fromkeys(entry.node for entry in roll.blocked):
        entries = [entry for entry in roll.blocked if entry.node == node]
        yield from unresolved_lines(f"{node} cannot be taken out of service", entries, snapshot)
    yield heading(roll.verdict)

"""A roll as a person reviews it."""

import socket
from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from trimtab.cli.views.plan import unresolved_lines
from trimtab.cli.views.text import columns, heading, line
from trimtab.model.names import match_node
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, listed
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


def roll_warnings(roll: Roll, snapshot: Snapshot) -> Iterator[str]:
    yield from snapshot.warnings
    nodes = {name for group in roll.groups for name in group}
    if restarted := [each.label for each in snapshot.workloads if each.downtime and each.node in nodes]:
        yield f"DOWNTIME: each move restarts {listed(restarted)}"
    if snapshot.platform == "proxmox" and any(len(group) > 1 for group in roll.groups):
        yield "trimtab does not look at Ceph: if these nodes run it, leave --at-once at 1"
    if own := match_node(socket.gethostname(), nodes):
        yield f"trimtab seems to run on {own}: if the command restarts that, resume with --mark-done"

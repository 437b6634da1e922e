"""Tasks that move a guest or a disk, and what their logs say."""

import re
from collections import deque
from collections.abc import Container, Iterable
from dataclasses import dataclass

from trimtab.model.platform import Blame, RequestedMove
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import Row, number
from trimtab.platforms.proxmox.client import ProxmoxClient

ANY_UPID = r"UPID:([^:]+):([0-9A-F]+):([0-9A-F]+):([0-9A-F]+):({}):(\d+):.+:"
UPID = re.compile(ANY_UPID.format("qmigrate|vzmigrate|hamigrate"))
DISK_UPID = re.compile(ANY_UPID.format("qmmove|move_volume"))
# What a task's log says when the guest itself is in the way, and when the target is.
OF_THE_GUEST = re.compile(
    r"can(?:'t|not) (?:live[ -])?migrate (?:local|VM which|running VM which)|hookscript error"
    r"|(?:VM|CT) is locked|not live migratable|non-replicated snapshot exists"
)
OF_THE_TARGET = re.compile(
    r"Can't connect to destination address|bridge '[^']*' does not exist|storage '[^']*' is not online"
    r"|remote command failed with exit code|is too old|No space left on device|Cannot allocate memory"
)
MOST_LINES_QUOTED = 3
MOST_TASKS = 1000
VAGUE = re.compile(r"check log|exit code \d+|failure - aborting")
STEP = re.compile(
    r"# |start(ing)? |copying |replicating |found |volume '|migration (active|\w+ limit|cachesize)|set migr"
)
# These come before the first error, which then only says to check the log.
FINDING = re.compile(r"can't migrate local .+|hookscript error .+|bridge '[^']*' does not exist")


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """A worker task, as a node lists it."""

    upid: str
    node: str  # the one that the guest leaves
    vmid: str
    is_request: bool  # it only asks HA for the move, which another task then makes
    order: tuple[int, int, int]  # on one node: start time, start tick, process id
    login: str = ""
    ended: float | None = None
    outcome: str | None = None  # None while it runs

    @property
    def succeeded(self) -> bool:
        return self.outcome == "OK" or str(self.outcome).startswith("WARNINGS")

    @property
    def path(self) -> str:
        return path_of("nodes", self.node, "tasks", self.upid)


def migration_tasks(rows: Iterable[Row]) -> list[Task]:
    """Those among the rows of a task list, oldest first."""
    return tasks_in(rows, UPID)


def disk_tasks(rows: Iterable[Row]) -> list[Task]:
    """Likewise, those that move a disk to another storage."""
    return tasks_in(rows, DISK_UPID)


def tasks_in(rows: Iterable[Row], upid: re.Pattern[str]) -> list[Task]:
    tasks = []
    for row in rows:
        if match := upid.fullmatch(str(row.get("upid"))):
            node, pid, tick, start, kind, vmid = match.groups()
            ended = number(row.get("endtime"))
            task = Task(
                upid=match[0],
                node=node,
                vmid=vmid,
                is_request=kind == "hamigrate",
                order=(int(start, 16), int(tick, 16), int(pid, 16)),
                login=match[0].split(":", 7)[7].removesuffix(":"),
                ended=ended,
                outcome=None if ended is None else str(row.get("status", "unexpected status")),
            )
            tasks.append(task)
    return sorted(tasks, key=lambda task: task.order)


def requested_moves(tasks: Iterable[Task], in_ha: Container[str], own_login: str) -> list[RequestedMove]:
    """HA runs each migration of its guests as root, so for those only the request tells who wanted it."""
    return [
        RequestedMove(
            workload=task.vmid,
            source=task.node,
            at=task.order[0],
            by_person=task.login != own_login and "!" not in task.login,
        )
        for task in tasks
        if task.is_request == (task.vmid in in_ha) and (task.outcome is None or task.succeeded)
    ]


def newest_since(earlier: Iterable[Task], now: Iterable[Task]) -> str | None:
    """The UPID of a task that was not there before."""
    known = {task.upid for task in earlier}
    return next((task.upid for task in reversed(list(now)) if task.upid not in known), None)


def target_in(log: Iterable[Row]) -> str | None:
    """No list says where a guest is bound for."""
    found = (re.search(r"starting migration of \w+ \d+ to node '([^']+)'", str(row.get("t"))) for row in log)
    return next((match[1] for match in found if match), None)


def cause_in(log: Iterable[Row]) -> str | None:
    """The first error is the cause, and later ones follow from it. A vague one points to earlier lines."""
    findings: list[str] = []
    output: deque[str] = deque(maxlen=MOST_LINES_QUOTED)  # of the latest step
    for row in log:
        line = re.sub(r"^[\d-]{10} [\d:]{8} ", "", str(row.get("t"))).strip()
        if match := re.search(r"ERROR: (.+)|^(cannot migrate .+|.+ in error state.*)", line):
            error = match[1] or match[2]
            return (
                " / ".join(findings[:MOST_LINES_QUOTED] or (output if VAGUE.search(error) else ())) or error
            )
        if finding := FINDING.search(line):
            findings.append(finding[0])
        if STEP.match(line):
            output.clear()
        elif line:
            output.append(line)
    return " / ".join(findings[:MOST_LINES_QUOTED]) or None


def blame_in(log: Iterable[Row]) -> Blame | None:
    """The guest comes first, as its own fault may then show as a failure of the target."""
    text = "\n".join(str(row.get("t")) for row in log)
    return "workload" if OF_THE_GUEST.search(text) else "node" if OF_THE_TARGET.search(text) else None


def shows_shutdown(log: Iterable[Row]) -> bool:
    return any(re.search(r"shutdown CT \d+", str(row.get("t"))) for row in log)


def tasks_on(client: ProxmoxClient, node: str, **span: int) -> list[Row]:
    """Those `since` or `until` a time. The cluster's list holds only each node's last few."""
    return client.rows(path_of("nodes", node, "tasks"), {**span, "limit": MOST_TASKS})

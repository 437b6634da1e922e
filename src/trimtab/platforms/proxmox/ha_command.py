"""Runs `ha-manager`, as HA's maintenance mode has no API."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryFile

from trimtab.model.cause import Cause
from trimtab.model.kinds.ha import HaMaintenance
from trimtab.platforms.proxmox.api_values import Row

PROGRAM, MEMBERS = Path("/usr/sbin/ha-manager"), Path("/etc/pve/.members")
SECONDS = 30
MOST_OUTPUT = 400  # bytes, from its end
NODE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]*")


def local_command(cluster_status: Callable[[], list[Row]]) -> tuple[str, ...]:
    """For root on a node of the very cluster that the API speaks for. Its name alone may be anybody's."""
    if not (PROGRAM.exists() and os.geteuid() == 0):
        return ()
    try:
        members = json.loads(MEMBERS.read_text())
        ours = (
            members["cluster"]["name"],
            {(name, one.get("ip")) for name, one in members["nodelist"].items()},
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return ()
    rows = cluster_status()
    name = next((row.get("name") for row in rows if row.get("type") == "cluster"), None)
    nodes = {(row.get("name"), row.get("ip")) for row in rows if row.get("type") == "node"}
    return (str(PROGRAM),) if ours == (name, nodes) else ()


def request_maintenance(command: Sequence[str], node: str, *, enable: bool) -> Cause | None:
    """Returns why it seems to have failed."""
    if not command:
        return Cause(HaMaintenance.HA_NO_COMMAND)
    program = command[0]  # the other words may hold a secret
    if not NODE_NAME.fullmatch(node):  # ssh hands its arguments to a shell
        return Cause(HaMaintenance.HA_NODE_NAME_UNSAFE, node=node)
    arguments = [word.replace("{node}", node) for word in command]
    try:
        code, output = run(
            [*arguments, "crm-command", "node-maintenance", "enable" if enable else "disable", node]
        )
    except OSError as error:
        return Cause(HaMaintenance.HA_COMMAND_NOT_STARTED, error.strerror, program=program)
    if code is None:
        return Cause(HaMaintenance.HA_COMMAND_TIMED_OUT, output, program=program, seconds=SECONDS)
    return Cause(HaMaintenance.HA_COMMAND_FAILED, output, program=program, code=code) if code else None


def run(arguments: Sequence[str]) -> tuple[int | None, str]:
    """Its exit code, or None at the time limit, and its last words. With no terminal, ssh cannot prompt."""
    code: int | None
    with TemporaryFile() as log:  # a pipe would stay open as long as any child of it lives
        try:
            code = subprocess.call(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            code = None
        log.seek(max(log.seek(0, os.SEEK_END) - MOST_OUTPUT, 0))
        text = log.read(MOST_OUTPUT).decode(errors="replace")
    return code, " ".join("".join(c if c.isprintable() else " " for c in text).split())

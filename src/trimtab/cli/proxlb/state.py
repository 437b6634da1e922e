"""A place for the journal under ProxLB's unit, which has no state directory and whose user has no home."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from trimtab.config.settings import Settings
from trimtab.control.state import state_directory

LASTING_TEMPORARY = Path("/var/tmp")  # unlike /tmp, it outlives a reboot


def stopgap_directory(settings: Settings) -> Path | None:
    """None if the usual directory will do, or was named by the user, or there is no safe other."""
    usual = state_directory(settings)
    existing = next(path for path in (usual, *usual.absolute().parents) if os.path.exists(path))  # noqa: PTH110 (Path's raises without access)
    if (
        settings.state_dir
        or os.environ.get("STATE_DIRECTORY")
        or (existing.is_dir() and os.access(existing, os.W_OK))
    ):
        return None
    stopgap = LASTING_TEMPORARY / f"trimtab-{os.getuid()}"
    with suppress(OSError):
        stopgap.mkdir(mode=0o700, exist_ok=True)
        found = stopgap.lstat()  # anyone may have put something there first
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
            return stopgap
    return None

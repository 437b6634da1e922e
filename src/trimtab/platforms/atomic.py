"""Replaces a file so that a reader, or a kill, finds either all of the old or all of the new."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, content: bytes, like: Path | None = None, mode: int = 0o644) -> None:
    """Keeps a symbolic link. Mode and owner are those of `like`, else of the old file, if there is one."""
    path = path.resolve()
    model = like or path
    draft = path.with_name(f".{path.name}.trimtab-draft")
    draft.unlink(missing_ok=True)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:  # noqa: PTH123
            if model.exists():
                old = model.stat()
                mode = stat.S_IMODE(old.st_mode)
                for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                    with suppress(PermissionError):  # only root may give a file away
                        os.fchown(file.fileno(), *owner)
            os.fchmod(file.fileno(), mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)

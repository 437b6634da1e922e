"""The key under which a cluster has its journal rows, locks and files in a state directory.

It is the cluster's id. Where two clusters have one id, it belongs to the first on which trimtab acts, and
the other has its identity appended.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from trimtab.cluster.state import cluster_file, keeping_state
from trimtab.execution.errors import JournalError
from trimtab.execution.platform import HasIdentity, Platform
from trimtab.model.cause import Cause
from trimtab.model.errors import Refused
from trimtab.model.kinds.run import Leader
from trimtab.platforms.atomic import write_atomically


class _Identities(BaseModel, frozen=True):
    """The clusters of one name, in the order in which they came."""

    format: Literal["trimtab-identities/1"] = "trimtab-identities/1"
    identities: tuple[str, ...]


class StateKey:
    """Asks the cluster only once. Any call may raise a PlatformError or a JournalError."""

    def __init__(self, platform: Platform, directory: Path) -> None:
        self.directory, self._platform, self._id = directory, platform, cache(platform.cluster_id)
        self._identity = cache(self._ask)
        self._suffix = None if isinstance(platform, HasIdentity) else ""  # None until it is in the file
        self.news: Cause | None = None  # after the claim that first found the name taken

    def read(self) -> str:
        """Writes nothing."""
        return self._id() + self.suffix()

    def suffix(self) -> str:
        """Empty for the first cluster of a name."""
        if self._suffix is not None:
            return self._suffix
        if not (known := self._known()):
            return ""
        identity = self._identity() or known[0]
        suffix = "" if identity == known[0] else f"@{identity}"
        if identity in known:
            self._suffix = suffix
        return suffix

    def claim(self) -> str:
        """Before anything is kept under it."""
        if self._suffix is None and (identity := self._identity()) and identity not in self._known():
            with keeping_state(self.directory), _alone_in(self.directory):
                if identity not in (known := self._known()):
                    listed = _Identities(identities=(*known, identity))
                    write_atomically(self._path, listed.model_dump_json().encode())
                    if known:
                        name = self._id().rpartition("/")[2]
                        # Among several, deleting the file could give it the state of another.
                        file = str(self._path) if len(known) == 1 else None
                        self.news = Cause(Leader.NAME_TAKEN, name=name, file=file)
        return self.read()

    @property
    def _path(self) -> Path:
        """One for a cluster's guests and its disks, whose ids differ in the platform."""
        return cluster_file(self.directory, self._id().partition("/")[2], "identities.json")

    def _ask(self) -> str | None:
        """One that does not tell is taken for the only cluster of its name, but not for one of several."""
        try:
            return self._platform.cluster_identity() if isinstance(self._platform, HasIdentity) else None
        except Refused:
            if len(self._known()) > 1:
                raise
            return None

    def _known(self) -> tuple[str, ...]:
        try:
            return _Identities.model_validate_json(self._path.read_bytes()).identities
        except (FileNotFoundError, NotADirectoryError):
            return ()
        except OSError as error:
            raise JournalError(f"cannot read {self._path}: {error.strerror}") from error
        except ValidationError as error:
            raise JournalError(
                f"{self._path} is damaged or from a newer release. Upgrade trimtab, or delete the file: "
                "the next cluster of this name that trimtab acts on then gets the first one's state"
            ) from error


@contextmanager
def _alone_in(directory: Path) -> Iterator[None]:
    """Whoever else has it only writes one small file."""
    folder = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)

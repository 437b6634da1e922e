"""Replies that change slowly, or cost a node much, and so are kept between reads."""

from collections.abc import Hashable
from dataclasses import dataclass

from trimtab.model.clock import Clock
from trimtab.model.errors import PlatformError
from trimtab.platforms.proxmox.api_values import Row
from trimtab.platforms.proxmox.client import ProxmoxClient, Unreachable

RETRY_SECONDS = 60


@dataclass(frozen=True, slots=True)
class _Reply:
    rows: list[Row] | None
    time: float
    version: Hashable


class CachedLists:
    """Asks for a list once in a while. Safe from several threads."""

    def __init__(self, client: ProxmoxClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._replies: dict[tuple[str, str], _Reply] = {}

    def rows(
        self, path: str, query: Row | None = None, *, seconds: float, version: Hashable = None
    ) -> list[Row] | None:
        """No older than `seconds`, nor from before `version` changed. None if it has never been read."""
        key, now = (path, str(query)), self._clock.monotonic()
        kept = self._replies.get(key)
        if kept and kept.version == version:
            limit = seconds if kept.rows is not None else min(seconds, RETRY_SECONDS)
            if now - kept.time < limit:
                return kept.rows
        try:
            rows: list[Row] | None = self._client.rows(path, query)
        except Unreachable:
            raise
        except PlatformError:
            rows = kept.rows if kept else None
        self._replies[key] = _Reply(rows, now, version)
        return rows

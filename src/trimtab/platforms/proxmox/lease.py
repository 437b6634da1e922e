"""Leases as empty pools, with the text in the comment.

Only creating a pool is atomic, so each write creates the next number and then deletes the earlier ones.
"""

import json
import re
from contextlib import suppress

from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient, Uncertain
from trimtab.platforms.proxmox.client import Client
from trimtab.platforms.proxmox.records import PARENT_COMMENT, PARENT_POOL, require_privileges

Entries = dict[int, str]


class Leases:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._is_ready = False

    def read(self, name: str) -> tuple[str, str]:
        entries = self._entries(name)
        return json.dumps(list(entries.items())), entries[max(entries)] if entries else ""

    def swap(self, name: str, version: str, text: str) -> bool:
        seen: Entries = dict(json.loads(version))
        number = max(seen, default=0) + 1
        if not self._is_ready:
            self._prepare(_pool(name, number))
        self._is_ready = False  # until this has worked
        self._create(_pool(name, number), text)
        found = self._entries(name)
        self._is_ready = True
        if found.pop(number, None) != text:
            return False
        # A number is free again once deleted, so a slow writer can create one that others have passed.
        won = found.items() <= seen.items()
        self._delete(name, list(found) if won else [number])
        return won

    def drop(self, name: str, version: str) -> None:
        self._delete(name, sorted(dict(json.loads(version))))

    def _entries(self, name: str) -> Entries:
        pattern = re.compile(rf"{PARENT_POOL}/lease-{name}-([0-9]{{1,18}})")
        matches = ((pattern.fullmatch(str(row.get("poolid"))), row) for row in self._client.rows("/pools"))
        return {int(match[1]): str(row.get("comment", "")) for match, row in matches if match}

    def _prepare(self, pool: str) -> None:
        require_privileges(self._client, pool)
        if all(row.get("poolid") != PARENT_POOL for row in self._client.rows("/pools")):
            self._create(PARENT_POOL, PARENT_COMMENT)

    def _create(self, pool: str, comment: str) -> None:
        """Whether it is ours, the next read tells."""
        try:
            self._client.change("POST", "/pools", {"poolid": pool, "comment": comment})
        except Uncertain:
            return
        except Refused as error:
            if "(HTTP 400" in str(error):
                raise NotPermitted(f"nested pools need Proxmox VE 8.1 ({error})") from error
            if "already exists" not in str(error):
                raise Transient(f"the lease cannot be written: {error}") from error

    def _delete(self, name: str, numbers: list[int]) -> None:
        for number in numbers:
            with suppress(PlatformError):  # the next write sweeps it up
                self._client.change("DELETE", "/pools", {"poolid": _pool(name, number)})


def _pool(name: str, number: int) -> str:
    return f"{PARENT_POOL}/lease-{name}-{number}"

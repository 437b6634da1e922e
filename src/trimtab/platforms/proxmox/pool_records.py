"""Drains, power records and leases, kept as empty pools: shared by all nodes, for few privileges."""

import json
import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient, Uncertain
from trimtab.model.power import PowerRecord
from trimtab.model.wording import listed
from trimtab.platforms.proxmox.api_values import Row
from trimtab.platforms.proxmox.client import Absent, BadParameter, ProxmoxClient

PARENT_POOL = "trimtab"
PARENT_COMMENT = "Records kept by trimtab"
ON_OUR_POOL = ("Pool.Allocate", "Pool.Audit")
PREFIX = f"{PARENT_POOL}/maintenance-"
POWER_PREFIX = f"{PARENT_POOL}/power-"
POWER_RECORD = TypeAdapter(PowerRecord)
HA_PREFIX = f"{PARENT_POOL}/ha-maintenance-"
DRAIN_FORMAT = "trimtab-drain/1"  # ends the comment. In this version the pool's name says everything
RECENT = 10  # seconds for which a listing is shared: less than lie between two polls
Entries = dict[int, str]


class Pools:
    """Lists and changes the pools. Readers that decide no write on it can share a listing."""

    def __init__(self, client: ProxmoxClient, clock: Clock) -> None:
        self.client, self._clock = client, clock
        self._rows: list[Row] = []
        self._shared_until = -math.inf
        self._served: set[str] = set()
        self._names: Collection[str] = ()  # as a read of the whole cluster showed them
        self._names_until = -math.inf

    def listed(self) -> list[Row]:
        began = self._clock.monotonic()
        self._shared_until = self._names_until = -math.inf
        rows = self.client.rows("/pools")
        self._rows, self._shared_until, self._served = rows, began + RECENT, set()
        return rows

    def observed(self, names: Collection[str]) -> None:
        self._names, self._names_until = names, self._clock.monotonic() + RECENT

    def just_lacked(self, prefix: str) -> bool:
        """Whether a read of the cluster, later than any listing or write of ours, showed no such pool."""
        is_recent = self._clock.monotonic() < self._names_until
        return is_recent and not any(name.startswith(prefix) for name in self._names)

    def recent(self, reader: str) -> list[Row]:
        """No older than our last write or look at a lease. A reader that asks again gets a newer one."""
        if reader in self._served or self._clock.monotonic() >= self._shared_until:
            self.listed()
        self._served.add(reader)
        return self._rows

    def change(self, method: str, pool: str, **values: str) -> None:
        self._shared_until = self._names_until = -math.inf  # also if no reply comes
        self.client.change(method, "/pools", {"poolid": pool, **values})


def require_privileges(client: ProxmoxClient, pool: str) -> None:
    """A record that we could write but not read would not even bind this instance."""
    place = f"/pool/{pool}"
    held = client.row("/access/permissions", {"path": place}).get(place, {})
    if missing := [privilege for privilege in ON_OUR_POOL if privilege not in held]:
        raise NotPermitted(f"{client.login.name} lacks {listed(missing)} on /pool/{PARENT_POOL}")


def recorded_nodes(pools: Iterable[str]) -> set[str]:
    return {pool.removeprefix(PREFIX) for pool in pools if pool.startswith(PREFIX)}


def record(pools: Pools, node: str) -> None:
    _create(pools, PREFIX + node, f"Drained until: trimtab undrain {node} ({DRAIN_FORMAT})")


def power_records(listing: Iterable[Row]) -> dict[str, PowerRecord | None]:
    """None for one that cannot be read, as that of a later release."""
    found: dict[str, PowerRecord | None] = {}
    for row in listing:
        if (pool := str(row.get("poolid"))).startswith(POWER_PREFIX):
            found[node := pool.removeprefix(POWER_PREFIX)] = None
            with suppress(ValidationError):
                found[node] = POWER_RECORD.validate_json(str(row.get("comment")))
    return found


def keep_power_record(pools: Pools, node: str, power: PowerRecord) -> None:
    keep(pools, POWER_PREFIX + node, POWER_RECORD.dump_json(power, exclude_none=True).decode())


def keep(pools: Pools, pool: str, comment: str) -> None:
    try:
        pools.change("PUT", pool, comment=comment)
    except Absent:
        _create(pools, pool, comment)


def _create(pools: Pools, marker: str, text: str) -> None:
    require_privileges(pools.client, marker)
    existing = {row.get("poolid") for row in pools.listed()}
    for pool, comment in {PARENT_POOL: PARENT_COMMENT, marker: text}.items():
        try:
            if pool not in existing:
                pools.change("POST", pool, comment=comment)
        except Refused as error:
            if "already exists" not in str(error):
                raise


def claim_ha(pools: Pools, node: str) -> None:
    _create(pools, HA_PREFIX + node, f"In HA maintenance until: trimtab undrain {node} ({DRAIN_FORMAT})")


def clear(pools: Pools, node: str, prefix: str = PREFIX) -> bool:
    try:
        pools.change("DELETE", prefix + node)
    except Absent:
        return False
    return True


class PoolLeases:
    """Reads and swaps leases that are kept in pools."""

    def __init__(self, pools: Pools) -> None:
        self._pools = pools
        self._is_ready = False

    def read(self, name: str) -> tuple[str, str]:
        entries = _entries(name, self._pools.listed())
        return json.dumps(list(entries.items())), _latest(entries)

    def recent(self, name: str) -> str:
        if self._pools.just_lacked(_prefix(name)):
            return ""
        return _latest(_entries(name, self._pools.recent(name)))

    def swap(self, name: str, version: str, text: str) -> bool:
        seen: Entries = dict(json.loads(version))
        number = max(seen, default=0) + 1
        if not self._is_ready:
            self._prepare(_pool(name, number))
        self._is_ready = False  # until this has worked
        self._create(_pool(name, number), text)
        found = _entries(name, self._pools.listed())
        self._is_ready = True
        if found.pop(number, None) != text:
            return False
        # A number is free again once deleted, so a slow writer can create one that others have passed.
        won = found.items() <= seen.items()
        self._delete(name, list(found) if won else [number])
        return won

    def drop(self, name: str, version: str) -> None:
        self._delete(name, sorted(dict(json.loads(version))))

    def _prepare(self, pool: str) -> None:
        require_privileges(self._pools.client, pool)
        if all(row.get("poolid") != PARENT_POOL for row in self._pools.listed()):
            self._create(PARENT_POOL, PARENT_COMMENT)

    def _create(self, pool: str, comment: str) -> None:
        """Whether it is ours, the next read tells."""
        try:
            self._pools.change("POST", pool, comment=comment)
        except Uncertain:
            return
        except BadParameter as error:
            raise NotPermitted(f"nested pools need Proxmox VE 8.1 ({error})") from error
        except Refused as error:
            if "already exists" not in str(error):
                raise Transient(f"the lease cannot be written: {error}") from error

    def _delete(self, name: str, numbers: list[int]) -> None:
        for number in numbers:
            with suppress(PlatformError):  # the next write sweeps it up
                self._pools.change("DELETE", _pool(name, number))


def _entries(name: str, listing: Iterable[Row]) -> Entries:
    pattern = re.compile(rf"{_prefix(name)}([0-9]{{1,18}})")
    matches = ((pattern.fullmatch(str(row.get("poolid"))), row) for row in listing)
    return {int(match[1]): str(row.get("comment", "")) for match, row in matches if match}


def _latest(entries: Entries) -> str:
    return entries[max(entries)] if entries else ""


def _pool(name: str, number: int) -> str:
    return f"{_prefix(name)}{number}"


def _prefix(name: str) -> str:
    return f"{PARENT_POOL}/lease-{name}-"

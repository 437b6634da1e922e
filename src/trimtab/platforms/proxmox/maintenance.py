"""A drain's record in the cluster."""

from collections.abc import Iterable

from trimtab.model.errors import Refused
from trimtab.platforms.proxmox.client import Absent, Client
from trimtab.platforms.proxmox.records import PARENT_COMMENT, PARENT_POOL, require_privileges

PREFIX = f"{PARENT_POOL}/maintenance-"


def recorded_nodes(pools: Iterable[str]) -> set[str]:
    return {pool.removeprefix(PREFIX) for pool in pools if pool.startswith(PREFIX)}


def record(client: Client, node: str) -> None:
    marker = PREFIX + node
    require_privileges(client, marker)
    existing = {row.get("poolid") for row in client.rows("/pools")}
    comments = {PARENT_POOL: PARENT_COMMENT, marker: f"Drained until: trimtab undrain {node}"}
    for pool, comment in comments.items():
        try:
            if pool not in existing:
                client.change("POST", "/pools", {"poolid": pool, "comment": comment})
        except Refused as error:
            if "already exists" not in str(error):
                raise


def clear(client: Client, node: str) -> bool:
    try:
        client.change("DELETE", "/pools", {"poolid": PREFIX + node})
    except Absent:
        return False
    return True

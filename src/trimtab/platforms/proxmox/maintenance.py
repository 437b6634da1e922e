"""A drain's record in the cluster: an empty pool, which every node shares and which takes few privileges."""

from collections.abc import Iterable

from trimtab.model.errors import NotPermitted, Refused
from trimtab.model.wording import listed
from trimtab.platforms.proxmox.client import Absent, Client

PARENT_POOL = "trimtab"
PREFIX = f"{PARENT_POOL}/maintenance-"


def recorded_nodes(pools: Iterable[str]) -> set[str]:
    return {pool.removeprefix(PREFIX) for pool in pools if pool.startswith(PREFIX)}


def record(client: Client, node: str) -> None:
    marker = PREFIX + node
    place = f"/pool/{marker}"
    held = client.row("/access/permissions", {"path": place}).get(place, {})
    # A record that we could write but not read would not even keep this instance off the node.
    if missing := [privilege for privilege in ("Pool.Allocate", "Pool.Audit") if privilege not in held]:
        raise NotPermitted(f"{client.login.name} lacks {listed(missing)} on /pool/{PARENT_POOL}")
    existing = {row.get("poolid") for row in client.rows("/pools")}
    comments = {PARENT_POOL: "Records kept by trimtab", marker: f"Drained until: trimtab undrain {node}"}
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

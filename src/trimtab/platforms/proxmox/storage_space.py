"""A storage's size and use on the spot. The cluster's list still shows a disk that has just left."""

from dataclasses import replace

from trimtab.model.errors import Transient
from trimtab.platforms.escape import path_of
from trimtab.platforms.proxmox.api_values import flag, number
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.reading import Storage


def measured(client: ProxmoxClient, node: str, name: str, listed: Storage) -> Storage:
    """One storage is asked for, as a dead mount would hold up the whole list."""
    for row in client.rows(path_of("nodes", node, "storage"), {"storage": name}):
        size, used = number(row.get("total")), number(row.get("used"))
        if row.get("storage") == name and flag(row.get("active")) and size and used is not None:
            return replace(listed, size=size, used=used, free=number(row.get("avail")))
    raise Transient(f"{name} is not active on {node}")

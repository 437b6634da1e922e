"""Finds out whether the login may be missing a guest.

/access/permissions tries every path that an ACL names, and leaves out those on which the login has no
privilege at all. So a path that only /access/acl lists is closed to it, whichever of its groups is to blame.
"""

from collections.abc import Collection, Iterator

from trimtab.model.errors import PlatformError
from trimtab.model.wording import listed
from trimtab.platforms.proxmox.client import Client
from trimtab.platforms.proxmox.ha import Manager
from trimtab.platforms.proxmox.privileges import Granted
from trimtab.platforms.proxmox.wire import Row, flag

MOST_SERVICES_ASKED = 3


def why_guests_are_hidden(
    client: Client, granted: Granted, manager: Manager, seen: Collection[str]
) -> str | None:
    if not flag(granted.get("/vms", {}).get("VM.Audit")):
        return "it lacks VM.Audit on /vms"
    if "Sys.Audit" not in granted.get("/access", {}):  # the list would come back empty, with no error
        return "it lacks Sys.Audit on /access, so an ACL that hides one would go unnoticed"
    try:
        causes = [*_denials(client.rows("/access/acl"), granted, seen), *_services(client, manager, seen)]
    except PlatformError as error:
        return f"its permissions could not be read: {error}"
    return ", and ".join(causes) or None


def _denials(acl: list[Row], granted: Granted, seen: Collection[str]) -> Iterator[str]:
    paths = {str(entry.get("path")) for entry in acl}
    unlisted = (path for path in paths if path.startswith("/vms/") and path.removeprefix("/vms/") not in seen)
    if guests := sorted(path for path in unlisted if "VM.Audit" not in granted.get(path, {})):
        yield f"it lacks VM.Audit on {listed(guests)}"
    if pools := sorted({str(entry["path"]) for entry in acl if _closes_a_pool(entry, granted)}):
        yield f"it has NoAccess on {listed(pools)}"


def _closes_a_pool(entry: Row, granted: Granted) -> bool:
    """Any other role on a pool only adds to what its guests inherit from /vms."""
    path = str(entry.get("path"))
    if entry.get("roleid") != "NoAccess" or not f"{path}/".startswith("/pool/"):
        return False
    if flag(entry.get("propagate", 1)):
        return not any(map(flag, granted.get(path, {}).values()))
    return path != "/pool" and path not in granted


def _services(client: Client, manager: Manager, seen: Collection[str]) -> Iterator[str]:
    """HA's status is not filtered. It can outlive a guest, so being in it alone proves nothing."""
    for vmid in [vmid for vmid in manager.services if vmid not in seen][:MOST_SERVICES_ASKED]:
        path = f"/vms/{vmid}"
        if "VM.Audit" not in client.row("/access/permissions", {"path": path}).get(path, {}):
            yield f"HA has the unseen guest {vmid} on {manager.services[vmid].get('node')}"

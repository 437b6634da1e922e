"""What the login must be allowed. Proxmox filters its lists silently, so this is asked and not inferred."""

import shlex
from collections.abc import Collection, Iterator, Mapping

from trimtab.model.errors import NotPermitted, PlatformError
from trimtab.model.wording import listed
from trimtab.platforms.proxmox.api_values import Row, flag
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.ha import Manager
from trimtab.platforms.proxmox.pool_records import ON_OUR_POOL, PARENT_POOL

Granted = Mapping[str, Mapping[str, object]]  # by path and privilege: whether it propagates

EVERYWHERE = (
    "Datastore.Audit",
    "Mapping.Audit",
    "Pool.Audit",
    "SDN.Audit",
    "Sys.Audit",
    "VM.Audit",
    "VM.Migrate",
)
REQUIRED = ("Datastore.Audit", "Sys.Audit", "VM.Audit")
WITHOUT = {
    ("Sys.Audit", "/nodes"): "nodes that it cannot see take no guests",
    ("VM.Migrate", "/vms"): "Proxmox will refuse moves",
    ("Datastore.Audit", "/storage"): "guests on storages that it cannot see stay where they are",
    ("SDN.Audit", "/sdn"): "a target is not checked for the guest's bridges",
    ("Pool.Audit", "/"): "pools, and drains that other instances have recorded, may go unseen",
}
MOST_SERVICES_ASKED = 3


def token_commands(user: str, token_id: str) -> list[str]:
    """For root on any node. The user has no password and no other use, so the token shares its privileges."""
    commands = (
        ("role", "add", "Trimtab", "--privs", ",".join(EVERYWHERE)),
        ("role", "add", "TrimtabRecords", "--privs", ",".join(ON_OUR_POOL)),
        ("user", "add", user),
        ("acl", "modify", "/", "--users", user, "--roles", "Trimtab"),
        ("acl", "modify", f"/pool/{PARENT_POOL}", "--users", user, "--roles", "TrimtabRecords"),
        ("user", "token", "add", user, token_id, "--privsep", "0"),
    )
    return [shlex.join(("pveum", *command)) for command in commands]


def holds(granted: Granted, privilege: str, path: str) -> bool:
    """Proxmox lists an object's own path only where a grant or a pool bears on it."""
    if path in granted:
        return privilege in granted[path]
    return flag(granted.get(path.rpartition("/")[0], {}).get(privilege))


def shortfalls(login: str, granted: Granted) -> list[str]:
    """Warnings of what cannot be done. Raises NotPermitted if the cluster cannot be read at all."""
    held = {privilege for privileges in granted.values() for privilege in privileges}
    if missing := [privilege for privilege in REQUIRED if privilege not in held]:
        hint = "; a token with privilege separation needs a grant of its own" if "!" in login else ""
        raise NotPermitted(f"{login} lacks {listed(missing)} on /, so the cluster cannot be read{hint}")
    return [
        f"{login} lacks {privilege} on {path}, so {consequence}"
        for (privilege, path), consequence in WITHOUT.items()
        if not flag(granted.get(path, {}).get(privilege))
    ]


def why_guests_are_hidden(
    client: ProxmoxClient, granted: Granted, manager: Manager, seen: Collection[str]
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


def _services(client: ProxmoxClient, manager: Manager, seen: Collection[str]) -> Iterator[str]:
    """HA's status is not filtered. It can outlive a guest, so being in it alone proves nothing."""
    for vmid in [vmid for vmid in manager.services if vmid not in seen][:MOST_SERVICES_ASKED]:
        path = f"/vms/{vmid}"
        if "VM.Audit" not in client.row("/access/permissions", {"path": path}).get(path, {}):
            yield f"HA has the unseen guest {vmid} on {manager.services[vmid].get('node')}"

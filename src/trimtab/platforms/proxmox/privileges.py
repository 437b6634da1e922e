"""What the login must be allowed. Proxmox filters its lists silently, so this is asked and not inferred."""

import shlex
from collections.abc import Mapping

from trimtab.model.errors import NotPermitted
from trimtab.model.wording import listed
from trimtab.platforms.proxmox.records import ON_OUR_POOL, PARENT_POOL
from trimtab.platforms.proxmox.wire import flag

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

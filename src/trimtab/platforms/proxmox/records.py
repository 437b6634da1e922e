"""Empty pools under one parent. Every node shares them, and writing them takes few privileges."""

from trimtab.model.errors import NotPermitted
from trimtab.model.wording import listed
from trimtab.platforms.proxmox.client import Client

PARENT_POOL = "trimtab"
PARENT_COMMENT = "Records kept by trimtab"
ON_OUR_POOL = ("Pool.Allocate", "Pool.Audit")


def require_privileges(client: Client, pool: str) -> None:
    """A record that we could write but not read would not even bind this instance."""
    place = f"/pool/{pool}"
    held = client.row("/access/permissions", {"path": place}).get(place, {})
    if missing := [privilege for privilege in ON_OUR_POOL if privilege not in held]:
        raise NotPermitted(f"{client.login.name} lacks {listed(missing)} on /pool/{PARENT_POOL}")

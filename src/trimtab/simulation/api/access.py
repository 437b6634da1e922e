"""/access"""

from collections.abc import Iterator

from trimtab.simulation.api.routes import Call, Route, boolean, text
from trimtab.simulation.api.rows import digest
from trimtab.simulation.cluster import Cluster, NotPropagated
from trimtab.simulation.messages import Row

USUAL_PATHS = ("/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms")


def log_in(call: Call) -> Row:
    name, realm = call.values["username"], call.values.get("realm")
    return call.state.logins.log_in(
        f"{name}@{realm}" if realm and "@" not in name else name, call.values["password"]
    )


def permissions(call: Call) -> Row:
    """Every path that any ACL or pool names is tried, and those without a privilege are left out."""
    in_acls = [entry["path"] for entry in _entries(call.cluster)]
    pools = {f"/vms/{guest.vmid}": guest.pool for guest in call.cluster.guests.values() if guest.pool}

    def held(path: str) -> Row:
        return {name: int(spreads) for name, spreads in call.caller.privileges(path, pools.get(path)).items()}

    if asked := call.values.get("path"):
        return {asked: held(asked)}
    return {path: privileges for path in (*USUAL_PATHS, *in_acls, *pools) if (privileges := held(path))}


def acl(call: Call) -> list[Row]:
    return list(_entries(call.cluster)) if call.caller.may("Sys.Audit", "/access") else []


def _entries(cluster: Cluster) -> Iterator[Row]:
    for user in cluster.users.values():
        tokens = (("token", f"{user.name}!{name}", token.privileges) for name, token in user.tokens.items())
        for kind, login, grants in (("user", user.name, user.privileges), *tokens):
            for path, role in (grants or {}).items():
                name = f"Role{digest(sorted(role))[:6]}" if role else "NoAccess"
                spreads = int(not isinstance(role, NotPropagated))
                yield {"path": path, "type": kind, "ugid": login, "roleid": name, "propagate": spreads}


LOG_IN = Route(
    "POST",
    "/access/ticket",
    log_in,
    required={"username": text, "password": text},
    optional={"realm": text, "otp": text, "new-format": boolean},
)
ROUTES = [
    LOG_IN,
    Route("GET", "/access/permissions", permissions, optional={"path": text}),
    Route("GET", "/access/acl", acl),
]

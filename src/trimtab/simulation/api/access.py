"""/access"""

from trimtab.simulation.api.parameters import boolean, text
from trimtab.simulation.api.routing import Call, Route
from trimtab.simulation.messages import Row

USUAL_PATHS = ("/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms")


def log_in(call: Call) -> Row:
    name, realm = call.values["username"], call.values.get("realm")
    return call.state.logins.log_in(
        f"{name}@{realm}" if realm and "@" not in name else name, call.values["password"]
    )


def permissions(call: Call) -> Row:
    caller = call.caller
    granted_on = [path for acl in caller.grants for path in acl]
    pools = {f"/vms/{guest.vmid}": guest.pool for guest in call.cluster.guests.values() if guest.pool}

    def held(path: str) -> Row:
        return dict.fromkeys(sorted(caller.privileges(path, pools.get(path))), 1)

    if asked := call.values.get("path"):
        return {asked: held(asked)}
    return {path: privileges for path in (*USUAL_PATHS, *granted_on, *pools) if (privileges := held(path))}


LOG_IN = Route(
    "POST",
    "/access/ticket",
    log_in,
    required={"username": text, "password": text},
    optional={"realm": text, "otp": text, "new-format": boolean},
)
ROUTES = [LOG_IN, Route("GET", "/access/permissions", permissions, optional={"path": text})]

"""/pools"""

import re

from trimtab.simulation.api.routes import Call, Route, one_of, text
from trimtab.simulation.api.rows import guest_row
from trimtab.simulation.cluster import Pool
from trimtab.simulation.messages import ApiError, Row, present

MOST_LEVELS = 3
NOT_OF_MEMBERS = ("pool", "tags", "lock", "hastate")
POOL_ALLOCATE = ("Pool.Allocate", "/pool/{poolid}")


def pool_id(value: object) -> str:
    name = text(value)
    if name.count("/") >= MOST_LEVELS:
        raise ValueError(
            f"invalid format - pool name '{name}' nested too deeply (max levels = {MOST_LEVELS})"
        )
    if not re.fullmatch(r"[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+)*", name):
        raise ValueError(f"invalid format - pool name '{name}' contains invalid characters")
    return name


def _summary(pool: Pool) -> Row:
    return {"poolid": pool.name} | ({"comment": pool.comment} if pool.comment else {})


def _named(call: Call, prefix: str = "") -> Pool:
    if (pool := call.cluster.pools.get(call.values["poolid"])) is None:
        raise ApiError(f"{prefix}pool '{call.values['poolid']}' does not exist")
    return pool


def listing(call: Call) -> list[Row]:
    if "poolid" in call.values:
        return [details(call)]
    pools = sorted(call.cluster.pools.items())
    return [_summary(pool) for name, pool in pools if call.caller.may("Pool.Audit", f"/pool/{name}")]


def details(call: Call) -> Row:
    call.caller.require("Pool.Audit", f"/pool/{call.values['poolid']}")
    pool, kind = _named(call), call.values.get("type")
    call.state.statistics.look()
    members = (guest for guest in call.cluster.guests.values() if guest.pool == pool.name)
    rows = (guest_row(call, guest) for guest in members if kind in (None, guest.kind))
    return _summary(pool) | {"members": [present(row | dict.fromkeys(NOT_OF_MEMBERS)) for row in rows]}


def _require_quorum(call: Call, prefix: str) -> None:
    if not call.cluster.quorate:
        raise ApiError(f"{prefix}cfs-lock 'file-user_cfg' error: no quorum!")


def create(call: Call) -> None:
    prefix, name, pools = "create pool failed: ", call.values["poolid"], call.cluster.pools
    _require_quorum(call, prefix)
    if name in pools:
        raise ApiError(f"{prefix}pool '{name}' already exists")
    if (parent := name.rpartition("/")[0]) and parent not in pools:
        raise ApiError(f"{prefix}parent '{parent}' of pool '{name}' does not exist")
    pools[name] = Pool(name, call.values.get("comment", ""))


def update(call: Call) -> None:
    prefix = "update pools failed: "
    _require_quorum(call, prefix)
    pool = _named(call, prefix)
    pool.comment = call.values.get("comment", pool.comment)


def delete(call: Call) -> None:
    prefix = "delete pool failed: "
    _require_quorum(call, prefix)
    name = _named(call, prefix).name
    contents = [f"sub-pool {other}" for other in call.cluster.pools if other.startswith(f"{name}/")]
    contents += [f"VM {guest.vmid}" for guest in call.cluster.guests.values() if guest.pool == name]
    if contents:
        raise ApiError(f"{prefix}pool '{name}' is not empty (contains {contents[0]})")
    del call.cluster.pools[name]


NAMED, COMMENT, KIND = {"poolid": pool_id}, {"comment": text}, {"type": one_of("qemu", "lxc", "storage")}
ROUTES = [
    Route("GET", "/pools", listing, optional={**NAMED, **KIND}),
    Route("GET", "/pools/{poolid}", details, optional=KIND),
    Route("POST", "/pools", create, POOL_ALLOCATE, required=NAMED, optional=COMMENT),
    Route("PUT", "/pools", update, POOL_ALLOCATE, required=NAMED, optional=COMMENT),
    Route("DELETE", "/pools", delete, POOL_ALLOCATE, required=NAMED),
]

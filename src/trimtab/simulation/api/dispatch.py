"""From a request to its endpoint: login, route, forwarding, privilege, parameters."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from trimtab.simulation.access import Caller
from trimtab.simulation.api import (
    access,
    ceph,
    certificates,
    cluster,
    corosync,
    disks,
    guests,
    ha,
    history,
    lifecycle,
    mappings,
    migrate,
    network,
    nodes,
    pools,
    power,
    routes,
    tasks,
)
from trimtab.simulation.api.routes import Call, Route
from trimtab.simulation.cluster import Cluster, Node
from trimtab.simulation.messages import BASE_PATH, FORWARD_TIMEOUT, ApiError, LoggedRequest, Request, Row
from trimtab.simulation.state import State

ROUTES = [
    route
    for subject in (
        guests,
        migrate,
        network,
        power,
        lifecycle,
        disks,
        history,
        tasks,
        cluster,
        nodes,
        ha,
        pools,
        access,
        corosync,
        ceph,
        mappings,
        certificates,
    )
    for route in subject.ROUTES
]


def dispatch(state: State, request: Request, entry: LoggedRequest) -> Any:
    """Fills in the log entry as far as the request gets."""
    sent = routes.sent_in(request)
    entry.parameters = {name: value for name, value in sent.items() if name != "password"}
    route, in_path = _find(request, entry)
    entry.route = route.path
    caller = Caller("", ()) if route is access.LOG_IN else _identify(state, request)
    entry.login = caller.login
    node = host_node(state.cluster, request.host)
    _check_version(route, node, entry)
    if route.is_forwarded:
        node = _forward(state, in_path["node"], node)
        _check_version(route, node, entry)
    checks = {name: routes.vmid if name == "vmid" else routes.text for name in in_path}
    newer = route.optional_on_9 if node.release >= (9, 0) else {}
    values = routes.checked(sent | in_path, {**checks, **route.required}, {**route.optional, **newer})
    if route.needs:
        privilege, path = route.needs
        guest = state.cluster.guests.get(values.get("vmid", 0))
        caller.require(privilege, path.format_map(values), guest.pool if guest else None)
    return route.answer(Call(state, caller, node, values, entry))


def _find(request: Request, entry: LoggedRequest) -> tuple[Route, Row]:
    if request.target.startswith(f"{BASE_PATH}/") and (found := _match(entry.method, entry.path)):
        return found
    raise _not_implemented(entry)


@lru_cache(maxsize=100)
def _match(method: str, path: str) -> tuple[Route, Row] | None:
    for route in ROUTES:
        if route.method == method and (match := route.pattern.fullmatch(path)):
            return route, match.groupdict()
    return None


def _not_implemented(entry: LoggedRequest) -> ApiError:
    return ApiError(f"Method '{entry.method} {entry.path}' not implemented", 501)


def _check_version(route: Route, node: Node, entry: LoggedRequest) -> None:
    if node.release[0] < route.since:
        raise _not_implemented(entry)


def _identify(state: State, request: Request) -> Caller:
    cookie = re.search(r'(?:^|;\s*)PVEAuthCookie="?([^;"]*)', request.headers.get("cookie", ""))
    return state.logins.identify(request.method, request.headers, unquote(cookie[1]) if cookie else None)


def host_node(described: Cluster, host: int) -> Node:
    """Hosts are the online nodes in turn, so that losing a node never takes the API away by accident."""
    online = [node for node in described.nodes.values() if node.online] or list(described.nodes.values())
    return online[host % len(online)]


def _forward(state: State, name: str, host: Node) -> Node:
    node = host if name == "localhost" else state.cluster.nodes.get(name)
    if node is None:
        raise ApiError(f"hostname lookup '{name}' failed - failed to get address info for: {name}")
    if not node.online:
        raise ApiError("No route to host", 595)
    if node.name in state.faults.hung_nodes:
        raise ApiError("Connection timed out", 596, delay=FORWARD_TIMEOUT)
    return node

"""Task lists, status and logs."""

from trimtab.simulation.api.routes import Call, Route, boolean, count, integer, one_of, text, vmid
from trimtab.simulation.messages import Row, bad_parameters, present
from trimtab.simulation.tasks import Task

DEFAULT_LIMIT = 50
FINISHED_PER_NODE = 25


def _identity(task: Task) -> Row:
    user, _, token = task.login.partition("!")
    row: Row = {"upid": task.upid, "node": task.node, "type": task.type, "id": str(task.vmid)}
    return present(row | {"user": user, "tokenid": token or None, "starttime": int(task.started)})


def _listed(task: Task) -> Row:
    ending = {} if task.ended is None else {"endtime": int(task.ended), "status": task.exit_status}
    return _identity(task) | ending


def _is_own(call: Call, task: Task) -> bool:
    """A user also owns the tasks of their tokens."""
    return call.caller.login in (task.login, task.login.partition("!")[0])


def _page(call: Call, rows: list[Row]) -> list[Row]:
    return rows[call.values.get("start", 0) :][: call.values.get("limit", DEFAULT_LIMIT) or None]


def cluster_tasks(call: Call) -> list[Row]:
    shown = []
    for tasks in call.state.tasks.by_node.values():
        shown += [task for task in tasks if task.ended is None]
        shown += [task for task in tasks if task.ended is not None][-FINISHED_PER_NODE:]
    sees_all = call.caller.may("Sys.Audit", "/")
    visible = (task for task in sorted(shown, key=lambda t: -t.pid) if sees_all or _is_own(call, task))
    return [_listed(task) | {"saved": str(int(task.ended is not None))} for task in visible]


def node_tasks(call: Call) -> list[Row]:
    sees_all = call.caller.may("Sys.Audit", f"/nodes/{call.node.name}")
    rows = [
        {"status": "RUNNING", "pid": task.pid, "pstart": task.pstart} | _listed(task)
        for task in reversed(call.state.tasks.by_node[call.node.name])
        if (sees_all or _is_own(call, task)) and _passes(task, call.values)
    ]
    return _page(call, rows)


def _passes(task: Task, filters: Row) -> bool:
    return (
        filters.get("source", "archive") in ("all", "active" if task.ended is None else "archive")
        and filters.get("typefilter") in (None, task.type)
        and filters.get("vmid") in (None, task.vmid)
        and filters.get("userfilter", "").lower() in task.login.lower()
        and filters.get("since", 0) <= int(task.started) <= filters.get("until", task.started)
        and not (filters.get("errors") and task.exit_status in (None, "OK"))
    )


def _task(call: Call, privilege: str = "Sys.Audit") -> Task:
    task = call.state.tasks.by_upid.get(call.values["upid"])
    if task is None or task.node != call.node.name:
        raise bad_parameters({"upid": "no such task"})
    if not _is_own(call, task):
        call.caller.require(privilege, f"/nodes/{task.node}")
    return task


def status(call: Call) -> Row:
    task = _task(call)
    row = {"pid": task.pid, "pstart": task.pstart, "status": "running" if task.ended is None else "stopped"}
    return _identity(task) | present(row | {"exitstatus": task.exit_status})


def log(call: Call) -> list[Row]:
    lines = _task(call).log or ["no content"]
    return _page(call, [{"n": number, "t": line} for number, line in enumerate(lines, start=1)])


def cancel(call: Call) -> None:
    task = _task(call, "Sys.Modify")
    if task.ended is None and task.on_cancel:
        task.on_cancel()


PAGING = {"start": count, "limit": count}
FILTERS = {
    "source": one_of("archive", "active", "all"),
    "typefilter": text,
    "userfilter": text,
    "vmid": vmid,
    "since": integer,
    "until": integer,
    "errors": boolean,
}
ROUTES = [
    Route("GET", "/nodes/{node}/tasks/{upid}/status", status),
    Route("GET", "/nodes/{node}/tasks/{upid}/log", log, optional=PAGING),
    Route("DELETE", "/nodes/{node}/tasks/{upid}", cancel),
    Route("GET", "/nodes/{node}/tasks", node_tasks, optional={**PAGING, **FILTERS}),
    Route("GET", "/cluster/tasks", cluster_tasks),
]

"""The JSON API. It reads the daemon's status and submits requests, and never touches the cluster itself."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import JSONResponse, Response
from pydantic import TypeAdapter

from trimtab.daemon.pending_plans import PendingPlan
from trimtab.daemon.requests import Kind, RequestQueue
from trimtab.daemon.status import Status, shown_resources
from trimtab.execution.journal import JournalFile, read_history
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError
from trimtab.model.snapshot import Snapshot
from trimtab.model.validation import validated
from trimtab.model.wording import listed
from trimtab.planning.scope import find_node
from trimtab.text.json import to_json
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS
from trimtab.web import views
from trimtab.web.analysis import Analyst
from trimtab.web.capacity import CapacityAnswers, Question
from trimtab.web.layers import Layer, layer_of

if TYPE_CHECKING:
    from trimtab.compat.policy_keeper.api import PolicyApi

PREFIX = "/api/v1"

Name = Annotated[str, Query(max_length=1000)]
AnyName = Annotated[str | None, Query(max_length=1000)]
Limit = Annotated[int, Query(ge=1, le=1000)]


def status_routes(
    status: Callable[[], Status],
    clock: Clock,
    requests: RequestQueue | None,
    can: Callable[[Request], views.Json],
) -> APIRouter:
    """`can` says what this server offers to that caller."""
    router = APIRouter(prefix=PREFIX)

    @router.get("/status")
    def get_status(request: Request) -> Response:
        given = (
            requests.all() if requests else ()
        )  # first, so that the status is no older than a request's end
        return JSONResponse({**views.status_document(status(), clock.time(), given), **can(request)})

    @router.get("/plans/{key}")
    def get_plan(key: str) -> Response:
        return JSONResponse(views.plan_document(_pending_plan(status(), key)))

    @router.get("/orders/{key}")
    def get_request(key: str) -> Response:
        for request in requests.all() if requests else ():
            if request.id == key:
                return JSONResponse(views.request_document(request))
        raise HTTPException(404, "there is no such order; the daemon may have been restarted")

    @router.get("/history")
    def get_history(limit: Limit = 50, workload: AnyName = None) -> Response:
        directory = status().state_dir
        entries = read_history(JournalFile(directory), limit, workload) if directory else []
        return JSONResponse({"moves": [to_json(entry, CONFIG_KEYS) for entry in entries]})

    return router


def cluster_routes(status: Callable[[], Status], clock: Clock) -> APIRouter:
    router, analyst, capacity = APIRouter(prefix=PREFIX), Analyst(clock), CapacityAnswers(clock)

    @router.get("/cluster")
    def get_cluster() -> Response:
        return JSONResponse(views.cluster_document(now := status(), _seen(now)))

    @router.get("/load")
    def get_load(resource: Name = "memory", node: AnyName = None) -> Response:
        seen = _seen(now := status())
        if resource not in (known := shown_resources(seen, now.goal)):
            raise InputError(f"resource: should be {listed(known, 'or')}")
        return JSONResponse(views.load_document(now, seen, resource, node))

    @router.get("/why")
    def get_why(workload: Name, plan: AnyName = None, layer: Layer = "workloads") -> Response:
        now = status()
        pending = now.pending_plans.get(layer) if plan is None else _pending_plan(now, plan)
        if not (found := layer_of(now, _seen(now), layer)):
            raise HTTPException(404, f"the daemon has no view of the layer {layer}")
        return JSONResponse(analyst.why(*found, workload, pending))

    @router.get("/failover")
    def get_failover() -> Response:
        return JSONResponse(analyst.failover(now := status(), _seen(now)))

    @router.get("/capacity")
    def get_capacity(memory: Name, cpu: AnyName = None, failover: AnyName = None) -> Response:
        given = {"memory": memory, "cpu": cpu, "failover": failover}
        question = validated(TypeAdapter(Question), given, "capacity")
        return JSONResponse(capacity.answer(now := status(), _seen(now), question))

    return router


def scaling_routes(policy_api: "PolicyApi", clock: Clock) -> APIRouter:
    router = APIRouter(prefix=PREFIX)

    @router.get("/scaling")
    def get_scaling(limit: Limit = 20) -> Response:
        overview, pauses = policy_api.scaler.overview(), policy_api.scaler.runtime.group_pauses
        return JSONResponse(
            {
                "role": overview.status.role,
                "health": overview.status.health(clock.time()),
                **to_json({"trouble": overview.status.trouble}, CONFIG_KEYS),
                "problems": views.problems_document(overview.status),
                "latest": [
                    {**one.document(), "paused": bool(pauses.of(one.policy, one.decision.key))}
                    for one in overview.latest
                ],
                "changes": policy_api.scaler.runtime.records.changes(limit),
            }
        )

    return router


def group_pause_routes(policy_api: "PolicyApi") -> APIRouter:
    """They take effect at once, so each answers as an order that is done."""
    router, scaler = APIRouter(prefix=PREFIX), policy_api.scaler
    pauses = scaler.runtime.shared_pauses

    def done(verdict: Cause) -> Response:
        return JSONResponse({"state": "done", **to_json({"verdict": verdict}, CONFIG_KEYS)})

    router.post("/scaling/{name:path}/pause")(lambda name: done(pauses.pause(name, None, scaler.groups)[1]))
    router.post("/scaling/{name:path}/resume")(lambda name: done(pauses.resume(name, scaler.groups)[1]))
    return router


def request_routes(status: Callable[[], Status], requests: RequestQueue) -> APIRouter:
    """What is plainly wrong is refused here. The loop checks everything again when it handles it."""
    router = APIRouter(prefix=PREFIX)

    def submit(kind: Kind, subject: str = "") -> Response:
        request = requests.submit(kind, subject)
        return JSONResponse(
            views.request_document(request), 202, {"Location": f"{PREFIX}/orders/{request.id}"}
        )

    def answer(kind: Kind, key: str) -> Response:
        if not (pending := _pending_plan(status(), key, missing=409)).takes(kind):
            raise HTTPException(409, f"that plan is not waiting for approval: it is {pending.state}")
        return submit(kind, key)

    def node_named(written: str) -> str:
        return find_node(_seen(status()), written).name

    router.post("/pause")(lambda: submit("pause"))
    router.post("/resume")(lambda: submit("resume"))
    router.post("/plans")(lambda: submit("plan"))
    router.post("/plans/{key}/approve")(lambda key: answer("approve", key))
    router.post("/plans/{key}/reject")(lambda key: answer("reject", key))
    router.post("/nodes/{node}/preview-drain")(lambda node: submit("preview", node_named(node)))
    router.post("/nodes/{node}/preview-return")(lambda node: submit("return", node_named(node)))
    router.post("/nodes/{node}/undrain")(lambda node: submit("undrain", node_named(node)))
    return router


def _seen(status: Status) -> Snapshot:
    if status.snapshot is None:
        why = say(status.verdict, CONFIG_KEYS) or status.role
        raise HTTPException(503, f"the daemon has no view of the cluster: {why}")
    return status.snapshot


def _pending_plan(status: Status, key: str, missing: int = 404) -> PendingPlan:
    for pending in status.pending_plans.values():
        if pending.id == key:
            return pending
    raise HTTPException(missing, "there is no such plan; it may have been carried out, replaced or withdrawn")

"""What the webhook answers. Its orders are kept in the cluster, so that any replica may serve them."""

import base64
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from trimtab.model.errors import Transient
from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.leases import LeaseObjects
from trimtab.platforms.kubernetes.objects import ATTEMPTS
from trimtab.platforms.kubernetes.reading.specs import PREFERRED, REQUIRED

Row = dict[str, Any]

# In the scheduler's default profile, the affinity and the spread that we add are worth up to 400 points.
# Soft taints are worth 300, and a cached image at most 100.
TERMS, WEIGHT = 10, 100  # one term can weigh no more, and the pod's own preferences must be outweighed
# The probe lets a command on another machine find the webhook, so the registration must cover pods/eviction.
PROBE = f"{marks.PREFIX}probe"  # annotation on a dry run of an eviction, which the webhook turns down
GREETING = "trimtab steers from the namespace "
NAME = "steering"


@dataclass(frozen=True, slots=True, kw_only=True)
class WebhookOrder:
    """For the next pod of one owner."""

    format: Literal["trimtab-arming/1"] = "trimtab-arming/1"
    target: str
    label: str = ""  # a key that only the target has
    shortlist: tuple[str, ...] = ()
    namespace: str = ""  # that the pod must be in, as any pod may name any owner
    name: str = ""  # that the pod must have
    until: float


# By the owner's UID, and the pod's namespace and name. Each order is given out once.
Claim = Callable[[str, str, str], WebhookOrder | None]


def response_to(request: Mapping[str, Any], claim: Claim, namespace: str) -> Row:
    allowed, subject = {"uid": request["uid"], "allowed": True}, request["object"]
    metadata = subject["metadata"]
    if request.get("dryRun"):
        if subject["kind"] == "Eviction" and PROBE in (metadata.get("annotations") or {}):
            return allowed | {"allowed": False, "status": {"code": 400, "message": GREETING + namespace}}
        return allowed
    if subject["kind"] != "Pod" or request["operation"] != "CREATE" or subject["spec"].get("nodeName"):
        return allowed
    owners = [each["uid"] for each in metadata.get("ownerReferences") or () if each.get("controller")]
    arming = claim(owners[0], request["namespace"], metadata.get("name") or "") if owners else None
    if arming is None:
        return allowed
    patch = base64.b64encode(json.dumps(patch_for(subject, arming)).encode()).decode()
    return allowed | {"patchType": "JSONPatch", "patch": patch}


def namespace_in(refusal: str) -> str | None:
    """Where the webhook that turned a probe down looks for its armings."""
    match = re.search(rf"{GREETING}([a-z0-9-]+)", refusal)
    return match[1] if match else None


def patch_for(pod: Mapping[str, Any], arming: WebhookOrder) -> list[Row]:
    affinity = pod["spec"].get("affinity") or {}
    of_nodes = dict(affinity.get("nodeAffinity") or {})
    preference = {"weight": WEIGHT, "preference": {"matchFields": [_named(arming.target)]}}
    of_nodes[PREFERRED] = [*(of_nodes.get(PREFERRED) or ()), *[preference] * TERMS]
    if arming.shortlist:
        own = (of_nodes.get(REQUIRED) or {}).get("nodeSelectorTerms")
        # A field takes one value, so each name needs a term. An empty term matches nothing, and stays out.
        terms = [term for term in own if any(term.values())] if own else [{}]
        narrowed = [
            term | {"matchFields": [*(term.get("matchFields") or ()), _named(name)]}
            for term in terms
            for name in arming.shortlist
        ]
        of_nodes[REQUIRED] = {"nodeSelectorTerms": narrowed or own}
    note = json.dumps(
        {"format": "trimtab-steered/1", "preferred": arming.target, "shortlist": arming.shortlist}
    )
    annotations = (pod["metadata"].get("annotations") or {}) | {marks.STEERED: note}
    # The scheduler gives a node that lacks a soft spread's key no points for spread, and the others all.
    only_there = {"topologyKey": arming.label, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    spreads = [*(pod["spec"].get("topologySpreadConstraints") or ()), *[only_there] * bool(arming.label)]
    return [
        {"op": "add", "path": "/spec/topologySpreadConstraints", "value": spreads},
        {"op": "add", "path": "/spec/affinity", "value": affinity | {"nodeAffinity": of_nodes}},
        {"op": "add", "path": "/metadata/annotations", "value": annotations},
    ]


def _named(node: str) -> Row:
    return {"key": "metadata.name", "operator": "In", "values": [node]}


ByOwner = dict[str, WebhookOrder]
STORED = TypeAdapter(ByOwner)


class WebhookOrders:
    """The Lease that tells the webhook which new pods to steer, and where."""

    def __init__(self, leases: LeaseObjects, now: Callable[[], float]) -> None:
        self._leases, self._now = leases, now

    def read(self) -> ByOwner:
        return _parsed(self._leases.read(NAME)[1])

    def arm(self, owner: str, arming: WebhookOrder) -> None:
        self._change(lambda armings: armings | {owner: arming})

    def claim(self, owner: str, namespace: str, name: str) -> WebhookOrder | None:
        taken = self.take(
            lambda key, one: (
                key == owner
                and one.namespace in ("", namespace)
                and one.name in ("", name)
                and one.until > self._now()
            )
        )
        return taken.get(owner)

    def withdraw(self, arming: WebhookOrder) -> None:
        self.take(lambda _, one: one == arming)

    def take(self, wanted: Callable[[str, WebhookOrder], bool]) -> ByOwner:
        before, after = self._change(
            lambda now: {key: one for key, one in now.items() if not wanted(key, one)}
        )
        return {key: one for key, one in before.items() if key not in after}

    def _change(self, edit: Callable[[ByOwner], ByOwner]) -> tuple[ByOwner, ByOwner]:
        for _ in range(ATTEMPTS):
            version, text = self._leases.read(NAME)
            before = _parsed(text)
            after = edit(before)
            if after == before or self._leases.swap(
                NAME, version, STORED.dump_json(after).decode() if after else ""
            ):
                return before, after
        raise Transient("others keep changing the webhook's armings")


def _parsed(text: str) -> ByOwner:
    with suppress(ValidationError):
        return STORED.validate_json(text)
    return {}

"""What a cluster keeps of each host's power cycle, and what that means for the host in a snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from trimtab.model.cause import Cause
from trimtab.model.kinds.power import HostIs, PowerTrouble
from trimtab.model.snapshot import Amount, Node, NodePower, PowerStage, Switcher

STOP_SECONDS = 600  # for an empty host to go off, once it was asked to
WAKE_SECONDS = 600
OFF_ON_PURPOSE = ("stopping", "asleep", "waking")


@dataclass(frozen=True, slots=True, kw_only=True)
class PowerRecord:
    """As it is stored. Each stage is written before the request that begins it."""

    format: Literal["trimtab-power/1"] = "trimtab-power/1"
    stage: PowerStage = "awake"
    since: Amount | None = None
    by: Switcher | None = None
    proof: str | None = None  # the identity of the way to wake it that has passed a test
    was_drained: bool = False  # before it was switched off, so its maintenance outlasts its sleep
    stopped: Amount | None = None  # when its shutdown was requested, until it is seen gone
    sent: Amount | None = None  # when a request to wake it first went out
    capacity: Mapping[str, Amount] = field(default_factory=dict)  # a host that is off may show none


def with_power(
    node: Node,
    record: PowerRecord | None,
    *,
    wakeable: bool,
    is_up: bool,
    now: float,
    wake_seconds: float = WAKE_SECONDS,
) -> Node:
    """A host is out of service until it returns, whatever else is recorded."""
    if not (record or wakeable):
        return node
    record = record or PowerRecord()
    trouble = _trouble(node.name, record, is_up, now, wake_seconds)
    power = NodePower(
        wakeable=wakeable,
        proved=record.proof is not None,
        stage=record.stage,
        since=record.since,
        by=record.by,
        up=is_up,
        trouble=trouble,
    )
    node = replace(node, power=power)
    if record.stage in ("awake", "returning"):
        return node
    if is_up:
        is_leaving = record.stage in ("draining", "stopping")
        why = Cause(HostIs.BEING_SWITCHED_OFF if is_leaving else HostIs.JUST_SWITCHED_ON)
        return replace(node.put_in_maintenance(why), reason=why)
    node = replace(node, capacity={**record.capacity, **node.capacity})
    if record.stage not in OFF_ON_PURPOSE or trouble:
        return replace(node, state="offline", in_maintenance=True)
    why = Cause(
        HostIs.BEING_WOKEN
        if record.stage == "waking"
        else HostIs.OFF_BY_DAEMON
        if record.by == "daemon"
        else HostIs.OFF_BY_COMMAND,
        since=record.since,
    )
    is_held = record.was_drained or node.ha_maintenance == "manual"
    return replace(node, state="sleeping", reason=why, in_maintenance=is_held or None)


def _trouble(name: str, record: PowerRecord, is_up: bool, now: float, wake_seconds: float) -> Cause | None:
    """Also what is overdue, as nothing may be running that would record it."""
    stage, age = record.stage, now - (record.since or 0)
    if stage in ("awake", "draining"):
        return None
    if is_up:
        is_due = age > {"stopping": STOP_SECONDS, "waking": wake_seconds, "returning": wake_seconds}.get(
            stage, -1
        )
        return Cause(PowerTrouble.ON_BUT_CLOSED, node=name) if is_due else None
    if stage == "not-off":
        return Cause(PowerTrouble.STILL_POWERED, node=name)
    if stage == "not-woken" or (stage == "waking" and now - (record.sent or now - age) > wake_seconds):
        return Cause(PowerTrouble.DID_NOT_WAKE, node=name, since=record.since)
    return None

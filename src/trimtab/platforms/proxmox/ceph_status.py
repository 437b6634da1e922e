"""Ceph's status, as Proxmox passes it on."""

import re
from collections.abc import Iterator

from trimtab.model.ceph import Ceph, CephCheck, CephDaemon
from trimtab.platforms.escape import one_line
from trimtab.platforms.proxmox.api_values import Row, flag, words

GLOBAL_FLAGS, OWN_FLAGS = "OSDMAP_FLAGS", "OSD_FLAGS"


def health_in(status: Row) -> Ceph:
    """All but the daemons and the pools."""
    health, pgmap = status["health"], status["pgmap"]
    checks = tuple(_check(code, row) for code, row in sorted((health.get("checks") or {}).items()))
    if not checks and health["status"] != "HEALTH_OK":
        checks = (CephCheck(code=str(health["status"]), is_error=True),)
    groups = {str(row["state_name"]): int(row["count"]) for row in pgmap.get("pgs_by_state") or ()}
    if (unlisted := int(pgmap.get("num_pgs", 0)) - sum(groups.values())) > 0:
        groups["unknown"] = groups.get("unknown", 0) + unlisted
    return Ceph(
        has_manager=flag(status["mgrmap"].get("available")),
        placement_groups=groups,
        checks=checks,
        noout=any(one.code == GLOBAL_FLAGS and "noout" in (one.flags or ()) for one in checks),
    )


def _check(code: str, row: Row) -> CephCheck:
    message = str((row.get("summary") or {}).get("message", ""))
    flags = None
    if code == GLOBAL_FLAGS:  # "noout,noscrub flag(s) set"
        flags = tuple(words(message.partition(" flag")[0]))
    elif code == OWN_FLAGS:  # "host pve3 has flags noout"
        details = (str(one.get("message")) for one in row.get("detail") or ())
        flags = tuple(sorted({name for text in details for name in words(re.sub(".* flags ", "", text))}))
    return CephCheck(
        code=one_line(code),
        message=one_line(message),
        is_error=row.get("severity") != "HEALTH_WARN",
        muted=flag(row.get("muted")),
        flags=flags,
    )


def daemons_in(status: Row) -> Iterator[CephDaemon]:
    """The monitors, managers and active metadata servers. The status does not say on which nodes."""
    for row in status["monmap"]["mons"]:
        yield CephDaemon(
            service="mon", id=str(row["name"]), node=None, up=row["name"] in status["quorum_names"]
        )
    managers = status["mgrmap"]
    if managers.get("active_name"):
        yield CephDaemon(service="mgr", id=str(managers["active_name"]), node=None)
    for row in managers.get("standbys") or ():
        yield CephDaemon(service="mgr", id=str(row["name"]), node=None, standby=True)
    for row in (status.get("fsmap") or {}).get("by_rank") or ():
        if row.get("status") != "up:standby-replay":
            yield CephDaemon(
                service="mds", id=str(row["name"]), node=None, up=row.get("status") == "up:active"
            )

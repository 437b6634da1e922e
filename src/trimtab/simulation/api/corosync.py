"""/cluster/config"""

import time
import zlib

from trimtab.simulation.api.routes import SYS_AUDIT, Call, Route
from trimtab.simulation.cluster import Cluster
from trimtab.simulation.messages import Row

ALGORITHMS = {"ffsplit": "Fifty-Fifty split", "lms": "LMS"}


def config_version(cluster: Cluster) -> int:
    """It changes whenever corosync.conf would."""
    votes = [(node.name, node.votes) for node in cluster.nodes.values()]
    return zlib.crc32(repr((votes, cluster.qdevice and cluster.qdevice.algorithm)).encode()) % 10**6


def nodes(call: Call) -> list[Row]:
    members = call.cluster.nodes.values() if call.cluster.name else ()
    return [
        {"name": node.name, "node": node.name, "nodeid": str(number), "quorum_votes": str(node.votes)}
        | {"ring0_addr": f"192.0.2.{number}"}
        for number, node in enumerate(members, start=1)
    ]


def qdevice(call: Call) -> Row:
    """What the daemon on the answering node says. Without one there is no sign of a device."""
    device = call.cluster.qdevice
    if device is None or call.node.name in device.stopped_on:
        return {}
    now = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(call.state.timeline.epoch))
    return {
        "Algorithm": ALGORITHMS[device.algorithm],
        "Last poll call": f"{now} (cast vote)" if device.connected else now,
        "Model": "Net",
        "QNetd host": "192.0.2.254:5403",
        "State": "Connected" if device.connected else "Connect failed",
        "Tie-breaker": "Node with lowest node ID",
    }


ROUTES = [
    Route("GET", "/cluster/config/nodes", nodes, SYS_AUDIT),
    Route("GET", "/cluster/config/qdevice", qdevice, SYS_AUDIT),
]

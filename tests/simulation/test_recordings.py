"""The simulator beside what Proxmox's own daemons answered and did."""

import re
from collections import defaultdict
from operator import itemgetter

import pytest

from tests.simulation.recorded import Recorded, recording

CLUSTERS = pytest.mark.parametrize("name", ["pve8", "pve9"])
JSON_TYPES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}
KIND = itemgetter("type", "node")  # tasks of the same second were recorded in any order
# Lines that come from the recordings' stand-ins for storage and replication.
STAND_IN_LINES = re.compile(r"drive '\w+': size of disk|.* pvesr set-state ")
# What the recordings cannot show, or show by accident.
EXCUSED = re.compile(
    r"/status/current adds \.(running-machine|running-qemu|diskread|diskwrite):"  # from QEMU
    r"|/ha/resources lacks \[vm]\.failback:"  # a default that was written out
)


def shape(value, path=""):
    """Every key's path with its JSON type. The rows of a list are told apart by their `type` or `key`."""
    yield f"{path}: {JSON_TYPES.get(type(value), 'null')}"
    if isinstance(value, dict):
        for key, part in value.items():
            yield from shape(part, f"{path}.{'ID' if path.endswith('.results') else key}")
    elif isinstance(value, list):
        for row in value:
            kind = (
                row.get("key") or row.get("type", "") if isinstance(row, dict) and "upid" not in row else ""
            )
            yield from shape(row, f"{path}[{kind}]")


def try_to_move(sim, vmid, attempt):
    """Gives the log of each task that followed, and whether the guest was ever down."""
    guest, request = sim.cluster.guests[vmid], attempt["request"]
    known = {row["upid"] for row in sim.http.get("/cluster/tasks").json()["data"]}
    assert (
        sim.http.post(request["path"], data=request["parameters"]).status_code == attempt["reply"]["status"]
    )
    went_down = False
    for _ in range(120):
        sim.clock.sleep(1)
        went_down |= attempt["was_running"] and not guest.running
    tasks = [
        row for row in reversed(sim.http.get("/cluster/tasks").json()["data"]) if row["upid"] not in known
    ]
    for task in tasks:
        log = sim.http.get(f"/nodes/{task['node']}/tasks/{task['upid']}/log").json()["data"]
        task["log"] = [line["t"] for line in log]
    return tasks, went_down


def plain(log):
    """Without times and addresses."""
    lines = (re.sub(r"^\d{4}-\S+ \S+ |\d+\.\d+\.\d+\.\d+|\d\d:\d\d:\d\d", "", line).strip() for line in log)
    return [line for line in lines if not STAND_IN_LINES.match(line)]


@CLUSTERS
def test_each_guest_meets_the_same_fate(name):
    sim, guests = Recorded(name), recording("outcomes")[name]["guests"]
    assert len(guests) >= 18
    for vmid, fate in guests.items():
        guest = sim.cluster.guests[int(vmid)]
        for attempt in fate["attempts"]:
            tasks, went_down = try_to_move(sim, guest.vmid, attempt)
            expected = (attempt["ends_on"], attempt["running_afterwards"], attempt["went_down"], None)
            assert (guest.node, guest.running, went_down, guest.lock) == expected, vmid
            for task, real in zip(sorted(tasks, key=KIND), sorted(attempt["tasks"], key=KIND), strict=True):
                assert (task["type"], task["node"], task["status"]) == (
                    real["type"],
                    real["node"],
                    real["exitstatus"],
                )
                real_lines = plain(real["log"])
                assert [line for line in plain(task["log"]) if line in real_lines] == real_lines, vmid
        left_down = fate["attempts"][0]["was_running"] and not guest.running
        assert (guest.node != "pve1" and not left_down, left_down) == (fate["moved"], fate["left_down"]), vmid


@pytest.mark.slow
@CLUSTERS
def test_replies_have_the_same_statuses_keys_and_types(name):
    sim = Recorded(name)
    real, simulated, differences = defaultdict(set), defaultdict(set), set()
    upids = {}
    for source, target in (("pve1", "pve2"), ("pve2", "pve1")):
        moved = sim.http.post(f"/nodes/{source}/qemu/101/migrate", data={"target": target, "online": 1})
        upids[source] = moved.json()["data"]
        sim.clock.sleep(60)
    for request, reply in sim.replies.items():
        path = re.sub(
            r"UPID(?::|%3A)(pve\d)[^/]+", lambda found: upids[found[1]], request.removeprefix("GET ")
        )
        answer = sim.http.get(path)
        route = sim.requests[-1].route
        if not route:
            continue
        if answer.status_code != reply["status"]:
            differences.add(f"{path} answers {answer.status_code}, not {reply['status']}")
        real[route] |= set(shape(reply["data"]))
        simulated[route] |= set(shape(answer.json()["data"]))
    for route in real:
        differences |= {f"{route} lacks {key}" for key in real[route] - simulated[route]}
        differences |= {f"{route} adds {key}" for key in simulated[route] - real[route]}
    assert len(real) >= 45
    assert not (unexcused := sorted(line for line in differences if not EXCUSED.search(line))), "\n".join(
        unexcused
    )

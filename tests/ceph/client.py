"""A client of a real Ceph, run by Debian's own Python, as only that has `rados`.

Each line of input is a monitor command, or "write", "count" or "finish". Each gets a line of JSON.
"""

import json
import sys
import threading
import time

import rados

RADOS_TIMEOUT = "5"  # as Proxmox has it
OBJECTS = 64


def connected(timeout):
    cluster = rados.Rados(conffile=sys.argv[1], conf={"rados_mon_op_timeout": timeout})
    cluster.connect()
    return cluster


def ask(cluster, command):
    try:
        code, body, message = cluster.mon_command(json.dumps({"format": "json"} | command), b"")
    except rados.Error as error:
        code, body, message = -error.errno, b"", str(error)
    try:
        data = json.loads(body)
    except ValueError:
        data = body.hex()
    return {"return_code": code, "data": data, "status_message": message}


class Writer:
    """Writes as a guest would, and notes each state that the placement groups are seen in."""

    def __init__(self):
        self.cluster = connected(RADOS_TIMEOUT)
        self.pool = self.cluster.open_ioctx("vms")
        self.stored, self.states = {}, set()
        self.count, self.longest = 0, 0.0
        self.stopping = threading.Event()
        self.threads = [threading.Thread(target=job, daemon=True) for job in (self.write, self.watch)]
        for thread in self.threads:
            thread.start()

    def write(self):
        while not self.stopping.wait(0.05):
            name, content = f"block-{self.count % OBJECTS}", str(self.count).encode().ljust(4096)
            began = time.monotonic()
            self.pool.write_full(name, content)
            self.longest = max(self.longest, time.monotonic() - began)
            self.stored[name] = content
            self.count += 1

    def watch(self):
        while not self.stopping.wait(0.25):
            if (reply := ask(self.cluster, {"prefix": "status"}))["return_code"] == 0:
                self.states |= {one["state_name"] for one in reply["data"]["pgmap"]["pgs_by_state"]}

    def finish(self):
        self.stopping.set()
        self.threads[0].join(10)
        is_stuck = self.threads[0].is_alive()
        intact = not is_stuck and all(self.pool.read(name) == self.stored[name] for name in self.stored)
        return {
            "writes": self.count,
            "longest": self.longest,
            "states": sorted(self.states),
            "intact": intact,
        }


def main():
    cluster, writer = connected(RADOS_TIMEOUT), None
    for line in sys.stdin:
        match json.loads(line):
            case "write":
                writer, reply = Writer(), None
            case "count":
                reply = writer.count if writer else 0
            case "finish":
                reply = writer.finish()
            case command:
                reply = ask(cluster, command)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()

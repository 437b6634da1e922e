"""A simulated Proxmox VE cluster in a few lines.

    cluster = cluster_of("a b c", vm(100, "a", gib=40), vm(101, "a", tags=["plb_pin_a"]), ct(200, "b"))

Without sockets or sleeping, on a virtual clock:

    sim = Simulated(cluster)
    client = httpx.Client(transport=sim.transport)   # pass sim.clock to the code under test
    sim.inject(FailedMigration(100, times=1))        # see trimtab.simulation.faults
    sim.clock.sleep(60)
    assert cluster.guests[100].node == "b"
    assert [(m.vmid, m.source, m.target, m.status) for m in sim.migrations] == [(100, "a", "b", "OK")]
    assert not [r for r in sim.requests if r.status == 400]

Over real HTTPS, on the real clock:

    with served(cluster, speed=100, hosts=2) as server:
        server.hosts                                 # ["127.0.0.1:40001", "127.0.0.1:40002"]
        server.certificate.fingerprint, server.certificate.pem
        server.simulator.inject(BrokenHost(0))

The logins are root@pam with the password "demo", and its token TOKEN_ID with TOKEN_SECRET.
"""

import threading
import time
from email.utils import formatdate

import httpx
import urllib3

from trimtab.platforms.http.failure import HttpFailure, RequestStage
from trimtab.simulation.cluster import GIB, ROOT, TOKEN_ID, TOKEN_SECRET, Cluster, Guest, Node
from trimtab.simulation.messages import BASE_PATH, Request
from trimtab.simulation.server import Server
from trimtab.simulation.simulator import Simulator
from trimtab.simulation.statistics import SAMPLE_SECONDS

FIRST_PORT = 8006
TOKEN_HEADER = {"Authorization": f"PVEAPIToken={ROOT}!{TOKEN_ID}={TOKEN_SECRET}"}


def vm(vmid, node, gib=1, cores=0.0, **fields):
    """A running VM that uses `gib` of memory, all it has, and `cores` of CPU. Fields are those of Guest."""
    size = round(gib * GIB)
    usual = {"name": f"guest-{vmid}", "memory": size, "memory_used": size, "cpu_used": cores}
    return Guest(vmid, node, **usual | fields)


def ct(vmid, node, gib=1, cores=0.0, **fields):
    return vm(vmid, node, gib, cores, kind="lxc", **fields)


def cluster_of(nodes, *parts, version="9.2", **fields):
    """Nodes of 100 GiB and 32 threads, named in one string. A Node among the parts replaces its namesake."""
    return Cluster(**fields).add(*(Node(name, version=version) for name in nodes.split()), *parts)


class VirtualClock:
    """Moves only when somebody sleeps."""

    def __init__(self, start=1_800_000_000.0):
        self._start = start
        self._elapsed = 0.0
        self._lock = threading.Lock()
        self.after_sleep = []  # functions to call

    def time(self):
        return self._start + self._elapsed

    def monotonic(self):
        return self._elapsed

    def sleep(self, seconds, /):
        with self._lock:
            self._elapsed += seconds
        for listener in self.after_sleep:
            listener()


class Intercepted(httpx.MockTransport):
    """A transport for trimtab and for a test's own client, which hands each request to a function."""

    def __call__(self, method, url, headers, body, timeout):
        try:
            request = httpx.Request(
                method, url.url, headers=headers, content=body, extensions={"seconds": timeout}
            )
            reply = self.handle_request(request)
        except httpx.ReadTimeout as error:
            raise HttpFailure(RequestStage.TIMED_OUT, str(error)) from None
        except httpx.TransportError as error:
            stage = (
                RequestStage.UNREACHABLE if isinstance(error, httpx.ConnectError) else RequestStage.BROKE_OFF
            )
            raise HttpFailure(stage, str(error)) from None
        return _Streamed(reply)


class _Streamed(urllib3.HTTPResponse):
    def __init__(self, reply):
        date = {"Date": reply.headers["Date"]} if "Date" in reply.headers else None
        super().__init__(
            headers=date, status=reply.status_code, reason=reply.reason_phrase, preload_content=False
        )
        self._chunks = reply.iter_bytes()

    def read1(self, *_, **__):
        return next(self._chunks, b"")


class DirectTransport(Intercepted):
    """Calls the simulator whatever the host's name. Port 8006 is its host 0, 8007 its host 1, and so on."""

    def __init__(self, simulator, clock):
        self._simulator = simulator
        self._clock = clock

    def handle_request(self, request):
        host = max(0, (request.url.port or FIRST_PORT) - FIRST_PORT)
        if not self._simulator.accepts(host):
            raise httpx.ConnectError("the host cut the connection", request=request)
        target = request.url.raw_path.decode()
        reply = self._simulator.handle(Request(request.method, target, request.headers, request.read(), host))
        if reply is None:
            raise httpx.RemoteProtocolError("the host sent no reply", request=request)
        if reply.delay:
            timeout = request.extensions.get("seconds", reply.delay)
            self._clock.sleep(min(reply.delay, timeout))
            if reply.delay > timeout:
                raise httpx.ReadTimeout("timed out", request=request)
        return httpx.Response(
            reply.status,
            content=reply.body,
            headers={
                "Content-Type": "application/json;charset=UTF-8",
                "Date": formatdate(reply.time, usegmt=True),
            },
            extensions={"reason_phrase": reply.reason.encode()},
        )


class Simulated(Simulator):
    """A simulator that keeps up with a virtual clock, with a transport that leads to it."""

    def __init__(self, cluster, speed=1):
        self.clock = VirtualClock()
        super().__init__(cluster, self.clock, speed=speed)
        self.clock.after_sleep.append(self.advance)
        self.transport = DirectTransport(self, self.clock)

    def next_sample(self):
        """Wait until the statistics show what has been changed."""
        self.clock.sleep(SAMPLE_SECONDS / self.speed)

    def client(self, headers=TOKEN_HEADER, host=0):
        """For asking the API directly: `sim.client().get("/nodes").json()["data"]`."""
        url = f"https://127.0.0.1:{FIRST_PORT + host}{BASE_PATH}"
        return httpx.Client(transport=self.transport, base_url=url, headers=headers)


def served(cluster, speed=100, hosts=1, **options):
    """A Server on free ports, to use in a `with`. The options are Server's."""
    return Server(Simulator(cluster, time, speed=speed), ports=[0] * hosts, **options)

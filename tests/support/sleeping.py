"""A simulated cluster of five hosts that can be switched off, and instances of trimtab that can be killed."""

from contextlib import nullcontext

import httpx

from tests.support.operating import Killed
from tests.support.simulated import FIRST_PORT, Intercepted, Simulated, cluster_of, vm
from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.model.errors import Transient
from trimtab.model.platform import WakeProbe
from trimtab.model.power import PowerRecord
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import PASSWORD, ROOT
from trimtab.workflows.power import commands
from trimtab.workflows.power.steps import HostPower
from trimtab.workflows.power.switching_off import SwitchOff, power_goal
from trimtab.workflows.session import WorkflowSession

# With a fingerprint, each instance is spared the loading of the system's certificates.
LOGIN = {"user": ROOT, "password": PASSWORD, "fingerprints": [":".join(["00"] * 32)]}


class Agreeing:
    """A frontend that says yes, and keeps what it is told."""

    def __init__(self):
        self.told = []

    def confirm(self, question):
        return True

    def working(self, expected_moves=0):
        return nullcontext()

    def show_plan(self, proposal):
        pass

    def warn(self, warnings):
        self.told += warnings

    def note(self, text):
        self.told.append(text)

    show_step = note


class Wire(Intercepted):
    """Each host is one node, and is gone with it. Once killed, an instance sends nothing more."""

    def __init__(self, site):
        self._site, self._sim = site, site.sim
        self.dies_before = self.dies_after = lambda request: False
        self.is_dead = False

    def handle_request(self, request):
        if self.is_dead:  # its locks are then let go, as the kernel would
            raise httpx.ConnectError("killed", request=request)
        self.is_dead = self.dies_before(request)
        if self.is_dead:
            raise Killed
        nodes = list(self._sim.cluster.nodes.values())
        if not (node := nodes[request.url.port - FIRST_PORT]).online:
            raise httpx.ConnectError("No route to host", request=request)
        self._site.on_request(request)
        request.url = request.url.copy_with(
            port=FIRST_PORT + [one for one in nodes if one.online].index(node)
        )
        reply = self._sim.transport.handle_request(request)
        self.is_dead = self.dies_after(request)
        if self.is_dead:
            raise Killed
        return reply


class WithControllers(ProxmoxPlatform):
    """Each node has a controller, which is wired to the machine that `site.wiring` names."""

    site = None

    def probe(self, node):
        return WakeProbe(identity=f"bmc-{self._machine(node)}", is_on=self.has_power(node))

    def has_power(self, node):
        return self.site.sim.node_power.phase(self._machine(node)) != "off"

    def wake(self, node):
        self.site.sim.node_power.switch_on(self._machine(node))

    def _machine(self, node):
        if (machine := self.site.wiring.get(node, node)) is None:
            raise Transient("the controller does not answer")
        return machine


class Instance:
    """One process."""

    def __init__(self, site, machine, sections):
        self.wire, self.frontend = Wire(site), Agreeing()
        self.settings = Settings(**{**site.sections, "state_dir": site.directory / machine, **sections})
        kind = WithControllers if site.controllers else ProxmoxPlatform
        self.platform = kind(self.settings, site.clock, self.wire)
        self.platform.site = site
        self.stack = Stack.open(self.platform, self.settings, site.clock)
        self.session, self.power = WorkflowSession(self.stack, self.frontend), HostPower(self.stack)

    def off(self, node):
        return commands.switch_off(self.session, node)

    def on(self, node, bring_back=True):
        return commands.switch_on(self.session, node, bring_back=bring_back)

    def test(self, node, bring_back=True):
        return commands.run_test(self.session, node, bring_back=bring_back)

    def begin_off(self, *nodes):
        """As the daemon does it, without waiting."""
        return SwitchOff(self.stack).run(self.stack.plan(power_goal(self.settings, nodes)).plan, "daemon")

    def poll(self, times=1, seconds=20):
        steps = []
        for _ in range(times):
            self.stack.outer.context.clock.sleep(seconds)
            steps += self.power.follow(self.stack.observe())
        return steps


class Site:
    """Guest 100 is on e. trimtab reaches the cluster through `hosts`."""

    def __init__(
        self,
        directory,
        *parts,
        nodes="a b c d e",
        hosts="a b",
        controllers=True,
        ceph=None,
        speed=1,
        **sections,
    ):
        self.sim = Simulated(cluster_of(nodes, vm(100, nodes[-1], gib=10), *parts, ceph=ceph), speed)
        self.cluster, self.clock, self.directory = self.sim.cluster, self.sim.clock, directory
        self.controllers, self.wiring = controllers, {}
        self.on_request = lambda request: None
        ports = (FIRST_PORT + nodes.split().index(name) for name in hosts.split())
        self.sections = {
            "proxmox": {"hosts": [f"127.0.0.1:{port}" for port in ports], **LOGIN},
            "power": {"hosts": {name: {"wake": "wol"} for name in nodes.split()}},
            **sections,
        }

    def start(self, machine="one", **sections):
        return Instance(self, machine, sections)

    def proved(self, *nodes):
        platform = self.start().platform
        for node in nodes:
            platform.keep_power_record(node, PowerRecord(proof=platform.probe(node).identity))
        return self

    def snapshot(self):
        return self.start().stack.observe()

    def node(self, name):
        return self.snapshot().node_by_name[name]

    def phase(self, name):
        return self.sim.node_power.phase(name)

    @property
    def shutdowns(self):
        return [one.path for one in self.sim.requests if is_shutdown(one.method, one.path)]

    @property
    def in_maintenance(self):
        return [name for name in self.cluster.pools if "/maintenance-" in name]


def is_shutdown(method, path):
    return method == "POST" and path.endswith("/status")

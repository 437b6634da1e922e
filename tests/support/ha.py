"""A simulated cluster whose HA guests prefer their nodes, with `ha-manager` played in process."""

from contextlib import closing, contextmanager
from dataclasses import replace

from tests.support.operating import Killed
from tests.support.simulated import Intercepted, Simulated, cluster_of
from tests.support.unattended import LOGIN, Instance
from trimtab.cluster.cluster import Cluster
from trimtab.config.settings import Settings
from trimtab.platforms.proxmox import ha_command
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.ha_rules import prefer_own_nodes


def preferring(nodes, *guests, more=(), **fields):
    """The parts in `more` are not under HA."""
    cluster = cluster_of(nodes, *guests, **fields)
    prefer_own_nodes(cluster)
    return cluster.add(*more)


class HaSite:
    def __init__(self, cluster, folder, monkeypatch, command=("ha-manager",), speed=1):
        self.cluster, self.sim, self.folder, self.command = (
            cluster,
            Simulated(cluster, speed),
            folder,
            command,
        )
        self.commands, self.answer, self.acts, self.before_command = [], None, True, lambda: None
        self.kill_at, self._steps = None, 0  # counts the moments before and after each write and command
        monkeypatch.setattr(ha_command, "run", self._run)

    def _step(self):
        self._steps += 1
        if self.kill_at and self._steps >= self.kill_at:
            raise Killed

    def _run(self, arguments):
        self._step()
        self.before_command()
        self.commands.append(tuple(arguments[-2:]))
        answer = self.sim.ha_manager(arguments[1:]) if self.acts else None
        self._step()
        return self.answer or answer

    def _send(self, request):
        is_write = request.method != "GET" and "ticket" not in request.url.path
        if is_write and b"lease-" not in request.read() + request.url.query:
            self._step()
            reply = self.sim.transport.handle_request(request)
            self._step()
            return reply
        return self.sim.transport.handle_request(request)

    def settings(self, machine="here"):
        return Settings(proxmox=LOGIN | {"ha_command": self.command}, state_dir=self.folder / machine)

    def platform(self, machine="here"):
        """Of a new process, which an earlier kill does not reach."""
        if self.kill_at and self._steps >= self.kill_at:
            self.kill_at = None
        return ProxmoxPlatform(self.settings(machine), self.sim.clock, Intercepted(self._send))

    def open(self, machine="here"):
        return Cluster(self.platform(machine), self.settings(machine), self.sim.clock)

    @contextmanager
    def daemon(self, **sections):
        login = LOGIN | {"ha_command": self.command}
        instance = Instance(self.sim, self.folder / "daemon", {"proxmox": login, **sections})
        with closing(instance.daemon):
            yield instance

    def plan(self, node):
        return self.open().plan(replace(self.settings().goal(), drain=(node,))).plan

    def drain(self, node):
        self.open().adopt()
        return self.open().drain(self.plan(node))

    def by_hand(self, action, node):
        self.sim.ha_manager(["crm-command", "node-maintenance", action, node])
        self.sim.clock.sleep(120)

    def on(self, node):
        return sorted(guest.vmid for guest in self.cluster.guests_on(node))

    @property
    def in_maintenance(self):
        return [name for name, node in self.cluster.nodes.items() if node.maintenance]

    @property
    def records(self):
        return [pool for pool in self.cluster.pools if "maintenance-" in pool]

    @property
    def moved(self):
        return [(str(one.vmid), one.source, one.target) for one in self.sim.migrations]

    @property
    def requested(self):
        """The guests whose migration trimtab asked for."""
        asked = (one for one in self.sim.requests if one.method == "POST" and one.path.endswith("/migrate"))
        return [one.path.split("/")[-2] for one in asked]

"""Rolls of a simulated cluster, with a stand-in for the operator's command."""

from types import SimpleNamespace

from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.execution.poll import Periodic
from trimtab.model.goal import Goal
from trimtab.platforms.atomic import write_atomically
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.workflows.roll.options import RollOptions
from trimtab.workflows.roll.progress import roll_status
from trimtab.workflows.roll.runner import carry_out
from trimtab.workflows.roll.state import RollState, RollStore

LOGIN = {"hosts": ["127.0.0.1"], "user": "root@pam", "password": "demo"}


class FakeCommand:
    """Calls `started` with the node. That may return an exit code, which comes after `takes` seconds."""

    def __init__(self, clock, started=lambda node: None, takes=0):
        self._clock, self._started, self._takes = clock, started, takes
        self.calls = []

    def forget_ended(self):
        pass

    def start(self, node):
        self.calls.append(node)
        code, end = self._started(node) or 0, self._clock.monotonic() + self._takes
        return SimpleNamespace(pid=0, log="", poll=lambda: code if self._clock.monotonic() >= end else None)


class Rolling:
    """Rolls a Simulated. Each `run` is a new process, and resumes what is stored."""

    def __init__(self, sim, folder, groups, login=LOGIN, **options):
        """`groups` is "a b,c": a alone, then b and c together. The options are those of RollOptions."""
        self.sim, self.store = sim, RollStore(folder / "roll.json", write_atomically)
        self._folder, self._login, self._options = folder, login, options
        self._groups = tuple(tuple(group.split(",")) for group in groups.split())
        self.events, self.commanded, self.commanded_at, self.restarted, self.restarted_at = [], [], [], [], []
        sim.node_power.listeners.append(self._note_power)

    def stack(self, machine=""):
        settings = Settings(proxmox=self._login, state_dir=self._folder / machine)
        platform = ProxmoxPlatform(settings, self.sim.clock, self.sim.transport)
        return Stack.open(platform, settings, self.sim.clock, listener=self.events.append)

    def run(self, started=lambda node: None, takes=0, **options):
        def start(node):
            self.commanded.append(node)
            self.commanded_at.append(self.sim.clock.time())
            return started(node)

        usual = {
            "goal": Goal(),
            "command": FakeCommand(self.sim.clock, start, takes),
            "settle": 30,
            "timeout": 150,
        }
        record = self.store.load() or RollState(command="", began_at=0, groups=self._groups)
        return carry_out(self.stack(), self.store, record, RollOptions(**usual | self._options | options))

    def status(self):
        return roll_status(self.stack("elsewhere").outer.context)

    def watch(self, seen, every):
        """Adds the status to that list, as another machine sees it."""
        context, now_and_then = self.stack("elsewhere").outer.context, Periodic(self.sim.clock, every)
        self.sim.clock.after_sleep.append(lambda: now_and_then(lambda: seen.append(roll_status(context))))

    def told(self, kind):
        texts = (event.text for event in self.events if event.event == "notice")
        return [cause for text in texts if (cause := text.find(kind))]

    def left_behind(self):
        pools = [name for name in self.sim.cluster.pools if name.startswith("trimtab/")]
        return pools + [
            path.name for pattern in ("roll.json", "*-note.json") for path in self._folder.glob(pattern)
        ]

    def _note_power(self, node, phase):
        if phase == "stopping":
            self.restarted.append(node)
            self.restarted_at.append(self.sim.clock.time())

"""The daemon, the scaler and rolls side by side, on a cluster where everything goes wrong now and then."""

import json
import logging
import random
import time
import traceback
from collections import Counter
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from statistics import median
from unittest.mock import patch

from tests.daemon.soak.judge import Judge, classify
from tests.daemon.soak.measures import counting_work, footprint
from tests.daemon.soak.processes import Process, SerialPool, SharedClock
from tests.daemon.soak.site import (
    APART,
    GUESTS,
    IGNORED,
    LOOKALIKE,
    PODS_EACH,
    POLICY,
    SLEEPERS,
    TOGETHER,
    BothLayers,
    Hosts,
    Kubernetes,
    Wire,
    settings_of,
)
from tests.daemon.soak.world import World
from tests.support.causes import has
from tests.support.sleeping import Agreeing
from trimtab.app.scaling_clients import build_clients
from trimtab.autoscaling.loop import Scaler
from trimtab.autoscaling.policy.loader import load_policy
from trimtab.autoscaling.resizing.removals import stored_removals
from trimtab.autoscaling.runtime import ScalingRuntime
from trimtab.cluster.cluster import history
from trimtab.cluster.stack import Stack
from trimtab.cluster.state import Lock
from trimtab.daemon.loop import Daemon
from trimtab.daemon.reporter import Reporter
from trimtab.execution.errors import reason_of
from trimtab.model.errors import TrimtabError
from trimtab.model.kinds.roll import RollProgress
from trimtab.model.kinds.run import MoveDetail, RunNotice
from trimtab.model.power import PowerRecord
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.workflows.roll.lifecycle import roll
from trimtab.workflows.roll.request import RollRequest
from trimtab.workflows.session import WorkflowSession

STEP = 20  # seconds between the world's turns, on average
DAY, NIGHT = 300, 220  # steps, at full pace
CALM, MOST_CALM = 150, 1500  # steps at the end
FULL_CHART = 24 * 12 + 3600 // 4  # points: a day of five minutes each, and an hour of four seconds
STALLED_AFTER = 6 * 3600  # seconds without a cycle
KILLS_UNTIL, MEASURED_FROM = (
    0.5,
    0.65,
)  # of the run. From the first on one process lives, so that a leak shows
KILL_CHANCES = {"migrate": 0.03, "record": 0.002, "cancel": 0}  # at such a write; otherwise 0.2
KILLED_IN = ("daemon migrate", "daemon shutdown", "daemon wake", "roll migrate", "roll reboot")
KILLED_IN += ("scaler clone", "scaler start", "scaler stop", "scaler destroy")
THREAD_POOLS = ("platforms.proxmox.client", "autoscaling.inputs", "autoscaling.runner")
log = logging.getLogger("trimtab")


class Operator(Agreeing):
    def show_roll(self, roll, snapshot):
        pass

    def echo(self, node, lines):
        pass


class Listener(logging.Handler):
    def __init__(self, listen):
        super().__init__()
        self.emit = listen


class Soak:
    """One run. It collects `violations` rather than stop at the first."""

    def __init__(self, folder, cycles, seed=1, objective="contention", pace=1.0, tell=print, diary=None):
        """`diary` is a file for all that trimtab logs."""
        self._folder, self._wanted, self._pace, self._tell, self._diary = folder, cycles, pace, tell, diary
        self._chance, self._settings = random.Random(seed), settings_of(folder, objective)
        self.violations, self.cycles, self.kills, self.rolls = [], 0, Counter(), Counter()
        self.clock = SharedClock(lambda error: self._violated("".join(traceback.format_exception(error))))
        self.sim = Hosts(self.clock)
        self.kubernetes = Kubernetes(self.sim, self.clock)
        self.judge = Judge(self.sim, self.kubernetes, self.clock, self._violated)
        self.world = World(self.sim, self.kubernetes, self.judge, self.clock, self._chance, pace)
        self._wire = Wire(self.sim, self.clock, self._handle)
        self._service = self._roll = Process(folder)
        self.measured_cycles = 0
        self._daemon = self._scaler = self._roll_at = None
        self.sizes, self.costs, self._cpu, self._cycled_at = [], [], time.process_time(), 0

    def run(self, until=lambda: False):
        """`until` cuts it short, without the checks of the end."""
        with ExitStack() as stack:
            for each in self._patches():
                stack.enter_context(each)
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.INFO if self._diary else logging.WARNING)
            stack.callback(self._end_processes)
            self._prove_wakes()
            self.world.begin()
            for _ in self._steps():
                if until():
                    return self
                if self.clock.monotonic() - self._cycled_at > STALLED_AFTER:
                    self._violated("the daemon has stalled")
                    return self
                if self.cycles >= self._wanted:
                    break
            self.sizes.append(self._footprint())
            self._calm_down()
            for why in (*self._forgotten(), *self._unaccounted()):
                self._violated(f"at the end: {why}")
        return self

    def _patches(self):
        take = Lock.take

        def take_for_process(lock, *role):
            self.clock.running.process.locks.add(lock)
            return take(lock, *role)

        yield from (patch(f"trimtab.{name}.ThreadPoolExecutor", SerialPool) for name in THREAD_POOLS)
        yield patch.object(Lock, "take", take_for_process)
        yield patch("trimtab.platforms.proxmox.workers.records.secrets", self._chance)
        yield patch("trimtab.app.scaling_clients.connect", lambda settings, **_: self._connect(settings))
        yield patch.multiple(log, handlers=[Listener(self._logged)], propagate=False)

    def _logged(self, record):
        if has(getattr(record, "fields", {}).get("cause"), RunNotice.BUG):
            self._violated(record.getMessage())
        self._note(record.getMessage())

    def _note(self, text):
        if self._diary:
            print(self.cycles, round(self.clock.monotonic()), self.clock.running.name, text, file=self._diary)

    def _violated(self, why):
        self.violations.append(why)
        self._note(f"VIOLATION {why}")
        self._tell(f"VIOLATION in cycle {self.cycles}, at {self.clock.monotonic():.0f} s: {why}")

    # The world's turns

    def _steps(self):
        """Days with surges, lost hosts and a roll; nights in which a host may sleep."""
        chance = self._chance
        while True:
            for season, steps in (("night", round(NIGHT / self._pace)), ("day", DAY)):
                self.world.enter(season)
                roll_in = chance.randrange(steps // 2) if season == "day" else None
                for step in range(steps):
                    if step == roll_in and self._roll_at is None:
                        self._roll_at = 0
                        self.judge.rebooted.clear()
                    self.world.upset()
                    self._step()
                    yield
                if season == "night":  # which wakes a host, if the day's load does not
                    self.world.lose_host()
                else:
                    self.world.lose_quorum()
                self._prove_wakes()
                if self.sizes and self._pace < 1:
                    self._footprint()

    def _step(self):
        if not self._service.threads:
            self._start_service()
        if self._roll_at is not None and not self._roll.threads and self.clock.monotonic() >= self._roll_at:
            self._roll, self._roll_at = Process(self._folder), self.clock.monotonic() + 300
            self.clock.start("roll", self._run_roll, self._roll)
        self.clock.sleep(self._chance.uniform(0.5, 1.5) * STEP)
        self.sim.advance()
        self.sim.forget()
        self.kubernetes.follow()
        self.world.administer(self._daemon.reporter.status.problems if self._daemon else ())
        for why in self.kubernetes.platform.unsafe:
            self._violated(f"pod {why}")
        self.kubernetes.platform.unsafe.clear()
        if not self.sizes and self.cycles >= MEASURED_FROM * self._wanted:
            self.sizes.append(self._footprint())
            self.measured_cycles = self._wanted - self.cycles

    def _footprint(self):
        while self._roll.threads:  # it is a process of its own
            self.sim.advance()
            self.world.administer(self._daemon.reporter.status.problems)
            self.clock.sleep(STEP)
        chart = self._daemon.reporter.status.trend[-FULL_CHART:]  # it fills for a day after each kill
        size = footprint(self.sim, self.kubernetes, self.costs, chart)
        self._tell(f"{self.cycles} cycles: {size}")
        return size

    def _prove_wakes(self):
        """In the place of `power test`, at first and after a wake has failed."""
        platform = self._connect(self._settings)
        for name in SLEEPERS:
            pool = self.sim.cluster.pools.get(f"trimtab/power-{name}")
            if not pool or ('"proof"' not in pool.comment and '"awake"' in pool.comment):
                with suppress(TrimtabError):
                    platform.keep_power_record(name, PowerRecord(proof=platform.probe(name).identity))

    # The processes

    def _connect(self, settings):
        inner = self.kubernetes.platform
        if not settings.kubernetes:
            return ProxmoxPlatform(settings, self.clock, self._wire)
        return BothLayers(settings, self.clock, self._wire, inner) if settings.proxmox else inner

    def _start_service(self):
        """As `trimtab run`, but the daemon sees only the hosts, and a resize takes the scaler's own turn."""
        settings, clock, self._service = self._settings, self.clock, Process(self._folder)
        hosts = settings.model_copy(update={"kubernetes": None})
        self._daemon = daemon = Daemon(
            lambda: hosts, lambda _: [(self._connect(hosts), hosts)], clock, after_cycle=self._count
        )
        clients = self.kubernetes.clients(
            build_clients(settings, clock, kubernetes=False, proxmox=self._wire)
        )
        reporter = Reporter(clock, lambda alert: None)
        runtime = ScalingRuntime(settings, lambda _: clients, self._connect, clock, reporter, daemon.pause)
        policies = [(load_policy(POLICY.encode()), "policy.yaml")]
        self._scaler = Scaler(runtime, policies, always_leases=True, spawn=lambda job: job())
        clock.start("daemon", partial(self._run_daemon, daemon), self._service)
        clock.start("scaler", partial(self._run_scaler, self._scaler), self._service)

    def _run_daemon(self, daemon):
        every = 6 * (self._wanted // 6000) + 7  # out of step with what recurs each minute
        while True:
            before, cost = self.cycles, []
            is_sampled = before % every == 0 and self.world.season == "night"
            with counting_work(cost) if is_sampled else nullcontext():
                pause = daemon.tick()
            if self.cycles > before:
                self.costs += cost
            self.clock.sleep(pause)

    def _run_scaler(self, scaler):
        while True:
            scaler.tick()
            self.clock.sleep(self._settings.scaling.interval)

    def _run_roll(self):
        """Whatever ends it early, the admin runs it again."""
        unfinished = any(self._folder.glob("*roll.json"))
        request = RollRequest(
            command=[],
            only=[],
            skip=[self.sim.cluster.guests[IGNORED].node],
            at_once=1,
            restarts=True,
            reboots=True,
            fill=None,
            settle=60,
            timeout=600,
            rerun=False,
            mark_done=False,
            abandon=False,
        )
        if not unfinished:
            self.judge.rebooted.clear()
        self.rolls["resumed" if unfinished else "begun"] += 1
        try:
            stack = Stack.open(self._connect(self._settings), self._settings, self.clock)
            verdict = roll(WorkflowSession(stack, Operator()), request).verdict
        except TrimtabError as error:
            verdict = reason_of(error)
        self._note(verdict)
        if has(verdict, RunNotice.BUG):
            self._violated(str(verdict))
        if has(verdict, RollProgress.ROLL_COMPLETE):
            self.rolls["completed"] += 1
            self._roll_at = None
        else:
            self._roll_at = self.clock.monotonic() + 300

    def _count(self, cycle):
        self.cycles, self._cycled_at = self.cycles + 1, self.clock.monotonic()
        if self.cycles % max(self._wanted // 100, 500) == 0:
            done, (cpu, self._cpu) = dict(self.judge.done), (self._cpu, time.process_time())
            self._tell(f"{self.cycles} cycles, {self._cpu - cpu:.1f} CPU seconds more: {done}")

    def _handle(self, request):
        if request.method == "GET":
            return self.sim.handle(request)
        kind, node, vmid = classify(request)
        turn, where = self.clock.running, f"{self.clock.running.name} {kind}"
        is_first = where in KILLED_IN and not self.kills[where]
        is_first &= kind != "migrate" or self.world.season == "day"  # or the first night's sleep is lost
        chance = 1 if is_first else KILL_CHANCES.get(kind, 0.2)
        is_early = self.cycles < KILLS_UNTIL * self._wanted
        is_mortal = turn.process is self._roll or is_early or (is_first and not self.sizes)
        dies = turn.process and is_mortal and self.cycles < self._wanted and self._chance.random() < chance
        if kind != "record":
            self._note(f"> {kind} {node} {vmid or ''} {request.body.decode()[:30]}")
        is_unsent = dies and not is_first and self._chance.random() < 0.4
        reply = None if is_unsent else self.judge.handle(request)
        if dies:
            self.kills[where] += 1
            self._note(f"KILLED {'before' if is_unsent else 'after'} {kind}")
            self.clock.kill(turn.process)
            self.clock.require_life()
        return reply

    def _end_processes(self):
        for process in (self._service, self._roll):
            if process.threads:
                self.clock.kill(process)
        self.clock.sleep(0)

    # The end

    def _calm_down(self):
        self.world.calm_down()
        for step in range(MOST_CALM):
            self._step()
            if step >= CALM and step % 10 == 0 and not any(self._forgotten()):
                return

    def _forgotten(self):
        cluster, platform, workers = self.sim.cluster, self.kubernetes.platform, self.sim.workers
        guests, names = cluster.guests, sorted(one.name for one in workers)
        expected = {"trimtab", *(f"trimtab/vm-{name}" for name in names)}
        expected |= {f"trimtab/power-{name}" for name in SLEEPERS}
        # The leader's own lease, and its note for the next leader.
        pools = (name for name in cluster.pools if name.startswith("trimtab") and name not in expected)
        left = [name for name in pools if not ("/lease-daemon" in name or "/lease-problems" in name)]
        stages = {name: self._stage(name) for name in cluster.nodes}
        asleep = {name for name, stage in stages.items() if stage == "asleep"}
        left = [name for name in left if name.removeprefix("trimtab/maintenance-") not in asleep]
        status, scaling = self._daemon.reporter.status, self._scaler.overview().status
        found = {
            "marks, leases or reservations": left,
            "files of a roll": [one.name for one in self._folder.glob("*roll*.json")],
            "an unfinished roll": self._roll_at is not None,
            "locked guests": [one.vmid for one in guests.values() if one.lock],
            "running tasks": self.sim.running_tasks,
            "guests that are off or gone": [
                vmid
                for vmid in (*GUESTS, LOOKALIKE, *(one.vmid for one in workers))
                if not (vmid in guests and guests[vmid].running)
            ],
            "hosts half switched off": {
                name: (stage, self.sim.node_power.phase(name))
                for name, stage in stages.items()
                if (stage, self.sim.node_power.phase(name)) not in (("awake", "up"), ("asleep", "off"))
            },
            "a split group": len({guests[vmid].node for vmid in TOGETHER}) > 1,
            "partners on one host": len({guests[vmid].node for vmid in APART}) < len(APART),
            "too many or too few workers": len(names) != self.kubernetes.wanted // PODS_EACH and names,
            "workers without a record": [one for one in names if f"trimtab/vm-{one}" not in cluster.pools],
            "nodes and workers that differ": set(names) ^ set(platform.nodes),
            "cordoned nodes": platform.recorded,
            "stored removals": stored_removals(self._scaler.runtime.store),
            "moves in flight": status.in_flight,
            "trouble": status.trouble or scaling.trouble,
        }
        return (f"{what}: {facts}" for what, facts in found.items() if facts)

    def _stage(self, host):
        pool = self.sim.cluster.pools.get(f"trimtab/power-{host}")
        return json.loads(pool.comment)["stage"] if pool else "awake"

    @property
    def rows(self):
        """Of the journal, about guests."""
        return [row for row in history(self._settings) if row.move.platform == ProxmoxPlatform.name]

    def _unaccounted(self):
        """Each migration has one row of the journal, and each row that says so has one migration."""
        begun = [row for row in self.rows if row.state in ("arrived", "failed")]
        journalled = Counter((int(row.move.workload), row.move.target) for row in begun)
        # Its host died before it could tell whether a request without a reply had arrived.
        unknown = (row.move for row in begun if not row.handle and has(row.detail, MoveDetail.TASK_LOST))
        excused = Counter((int(move.workload), move.target) for move in unknown)
        made = Counter((one.vmid, one.target) for one in self.sim.migrations)
        if unmade := journalled - made - excused:
            yield f"migrations that are only in the journal: {dict(unmade)}"
        if untold := made - journalled:
            yield f"migrations that are not in the journal: {dict(untold)}"

    @property
    def quiet_costs(self):
        """The median calls of a cycle by night, in the first and in the last third of those."""
        third = len(self.costs) // 3
        return round(median(self.costs[:third])), round(median(self.costs[-third:]))

    def summary(self):
        return {
            "cycles": self.cycles,
            "days": round(self.clock.monotonic() / 86400, 1),
            "writes": dict(self.judge.done),
            "journal": dict(Counter(row.state for row in self.rows)),
            "purposes": dict(Counter(row.move.purpose for row in self.rows)),
            "rolls": dict(self.rolls),
            "faults": self.world.strikes,
            "kills": dict(self.kills),
            "memory": self.sizes,
            "calls of a quiet cycle, early and late": self.quiet_costs,
            "violations": len(self.violations),
        }

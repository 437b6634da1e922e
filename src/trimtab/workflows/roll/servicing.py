"""What a roll does to a group that is empty: run the command, restart the nodes, and see them back."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from trimtab.cluster import noout
from trimtab.cluster.stack import Stack
from trimtab.execution.context import Context
from trimtab.execution.platform import RestartsNodes
from trimtab.execution.report import Outcome
from trimtab.execution.steady import LONGEST_PAUSE, await_steady
from trimtab.model.cause import Cause, is_kind
from trimtab.model.errors import PlatformError, Uncertain
from trimtab.model.kinds.ha import HaMaintenance
from trimtab.model.kinds.removal import Gate
from trimtab.model.kinds.roll import Noout, RollCommand, RollObstacle, RollProgress, RollWarning
from trimtab.model.platform import Boot
from trimtab.model.snapshot import Snapshot
from trimtab.planning.ha import unsettled
from trimtab.planning.removal import ceph_troubles, is_passing, watch_seconds, why_not_remove
from trimtab.planning.roll.plan import removal_of
from trimtab.planning.rules.mobility import state_of
from trimtab.workflows.roll.command import NOTHING_NEEDED, SSH_LOST, Process, ending_of, exit_codes
from trimtab.workflows.roll.health import (
    absent,
    absent_inside,
    ailments,
    current_boot,
    inner_ailments,
    lacks_qdevice,
    not_restarted,
)
from trimtab.workflows.roll.options import ASK, Halt, RollOptions
from trimtab.workflows.roll.progress import Tracker
from trimtab.workflows.roll.state import CommandRun, Nodes

REQUEST_LOST_AFTER = 120  # seconds for which a node that was asked to restart may stay up
MOST_REQUESTS = 2  # to restart a node, in one run


class Servicing:
    """Takes the first group of a roll from empty to back in service. `began` is the cluster at the start."""

    def __init__(
        self, stack: Stack, context: Context, tracker: Tracker, options: RollOptions, began: Snapshot
    ) -> None:
        self._stack, self._context, self._tracker, self._options = stack, context, tracker, options
        self._excused, self._excused_inside = absent(began), absent_inside(began)
        self._had_qdevice = not lacks_qdevice(began)
        self._ceph = began.ceph  # once any was seen, there may be a flag to clear
        self.warnings: list[Cause] = []
        self.flag_left: Cause | None = None  # why noout could not be cleared

    def is_refilled(self) -> bool:
        """Whether a guest has come, since its command, to a node that we are still to restart."""
        if not (self._options.reboots and self._tracker.record.stage == "waiting"):
            return False
        causes = self._causes(self._context.retry(self._stack.observe))
        holding = {name for cause in causes if cause.kind == Gate.WORKLOADS for name in cause["nodes"]}
        return any(self._is_still_up(name) for name in self._to_restart() if name in holding)

    def run_command(self) -> None:
        """Once for each node that has had no run, all at the same time."""
        context, tracker, command = self._context, self._tracker, self._options.command
        nodes = tuple(name for name in tracker.group if name not in tracker.record.runs)
        if command is None or not nodes:
            run = CommandRun("succeeded", Boot(at=context.clock.time()), ended_at=context.clock.time())
            tracker.keep(tracker.record.with_runs({**tracker.record.runs, **dict.fromkeys(nodes, run)}))
            return
        tracker.show("command")
        self._clear_to_go(nodes)
        boots = self.boots(nodes)
        context.notice(Cause(RollProgress.RUNNING_COMMAND, nodes=nodes))
        processes: dict[str, Process] = {}
        unstarted = None
        try:
            command.forget_ended()
            for node in nodes:
                self._keep_run(node, CommandRun("started", boots[node]))
                processes[node] = command.start(node)
        except OSError as error:
            tracker.keep(tracker.record.without_runs(set(nodes) - processes.keys()))
            unstarted = Cause(RollCommand.COMMAND_NOT_STARTED, error.strerror)
        if trouble := Cause.all(unstarted, *self._await_ends(processes)):
            raise Halt(trouble)

    def bring_back(self, moves: list[Outcome]) -> None:
        """Once the command has succeeded for all. Adds the moves by which HA brings its guests back."""
        context, tracker, options = self._context, self._tracker, self._options
        restarting = self._to_restart()
        if restarting:
            tracker.show("restarting")
        if self._ceph and self._excused.intersection(restarting, self._ceph.nodes):
            with suppress(PlatformError):  # the node is down already, and is worth waiting for anyway
                self._hold_noout()
        if options.reboots:
            self._reboot(restarting)
        context.notice(
            Cause(
                RollProgress.AWAITING_RESTART if restarting else RollProgress.AWAITING_HEALTH,
                nodes=restarting or tracker.group,
                seconds=options.settle,
            )
        )
        if trouble := await_steady(context, self._unwell, settle=0, seconds=options.timeout):
            raise Halt(trouble)
        tracker.show("recovering")
        if trouble := await_steady(
            context, self._unrecovered, settle=options.settle, seconds=options.timeout
        ):
            raise Halt(trouble)
        context.retry(context.lock.confirm)
        self.release_noout()
        for node in tracker.group:
            moves += self._stack.lift(node)
        if trouble := await_steady(context, self._not_in_service, settle=0, seconds=options.timeout):
            raise Halt(trouble)

    def boots(self, nodes: Nodes) -> dict[str, Boot]:
        if not self._options.restarts:
            return dict.fromkeys(nodes, Boot(at=self._context.clock.time()))
        return {name: self._context.retry(partial(current_boot, self._context, name)) for name in nodes}

    def release_noout(self) -> None:
        if news := noout.release(self._context) if self._ceph else None:
            self._context.notice(news)
        self.flag_left = news if is_kind(news, Noout.NOOUT_STILL_SET) else None

    def _clear_to_go(self, nodes: Nodes) -> None:
        """Before each step that may take these nodes down, as the last may have been long ago."""
        context, options = self._context, self._options
        snapshot = context.retry(self._stack.observe)
        self._ceph = snapshot.ceph or self._ceph
        if watch := watch_seconds(snapshot, removal_of(options.goal, nodes)):
            context.notice(Cause(RollProgress.WATCHING_CEPH, nodes=nodes, seconds=watch))
        if trouble := await_steady(
            context, partial(self._gate, nodes), settle=watch, seconds=options.timeout
        ):
            raise Halt(trouble)
        context.retry(context.lock.confirm)
        if context.stop.requested:
            raise Halt(context.stop.reason)
        if watch:
            self._hold_noout()

    def _hold_noout(self) -> None:
        # On our own node, nobody might be left to clear it.
        if self._options.own_node not in self._tracker.group and (news := noout.hold(self._context)):
            self._context.notice(news)
            self.warnings += [news] * is_kind(news, Noout.NOOUT_NOT_SET)

    def _causes(self, snapshot: Snapshot) -> list[Cause]:
        left = tuple(w for w in snapshot.workloads if w.running or w.id not in self._tracker.record.staying)
        removal = removal_of(self._options.goal, self._tracker.group)
        return why_not_remove(replace(snapshot, workloads=left), replace(removal, failover=0))

    def _gate(self, nodes: Nodes) -> list[Cause]:
        """What to wait for. Raises what will not pass."""
        causes = self._causes(snapshot := self._stack.observe())
        if lasting := [cause for cause in causes if not is_passing(cause)]:
            raise Halt(Cause.all(*lasting, most=3))
        # The restart that a node is in the middle of must not pass for the one that this run asks for.
        down = [n for n in snapshot.nodes if n.name in nodes and n.is_off and self._options.restarts]
        return [*causes, *map(state_of, down)]

    def _await_ends(self, processes: dict[str, Process]) -> list[Cause]:
        """Stores each as it comes, and returns what went wrong."""
        codes = {}
        for node, code in exit_codes(self._context, processes, self._options.timeout):
            codes[node], run = code, self._tracker.record.runs[node]
            if code == NOTHING_NEEDED:
                self._keep_run(node, replace(run, state="succeeded", restart="needless"))
                self._context.notice(Cause(RollProgress.NO_RESTART_NEEDED, node=node))
            elif code:
                self._keep_run(node, replace(run, state="failed"))
            else:
                self._keep_run(node, replace(run, state="succeeded", ended_at=self._context.clock.time()))
        endings = [
            ending_of(node, process, codes.get(node))
            for node, process in processes.items()
            if codes.get(node) not in (0, NOTHING_NEEDED)
        ]
        if SSH_LOST in codes.values():  # so does a node that crashes halfway, so no restart can vouch for it
            endings.append(Cause(RollCommand.SSH_LOST))
        if len(codes) < len(processes):
            endings.append(Cause(RollCommand.LET_IT_END))
        return endings and [*endings, ASK]

    def _to_restart(self) -> Nodes:
        runs = self._tracker.record.runs if self._options.restarts else {}
        return tuple(name for name, run in runs.items() if run.restart != "needless")

    def _reboot(self, nodes: Nodes) -> None:
        """A request may be lost, to a kill too. It is repeated only while the node shows the same boot."""
        for _ in range(MOST_REQUESTS):
            runs = self._tracker.record.runs
            asked = tuple(name for name in nodes if runs[name].restart == "requested")
            unasked = tuple(name for name in nodes if name not in asked)
            if not (due := (*self._unserved(unasked), *self._stayed_up(asked))):
                return
            self._clear_to_go(due)
            answered = [self._request_restart(name) for name in due]
            if all(answered):
                return

    def _unserved(self, nodes: Nodes) -> Nodes:
        """The command or a person may have restarted one. Only a node that is up can tell."""
        context, runs, boots = self._context, self._tracker.record.runs, dict[str, Boot]()

        def ask() -> list[Cause]:
            boots.update((name, current_boot(context, name)) for name in nodes)
            return []

        if trouble := await_steady(context, ask, settle=0, seconds=self._options.timeout):
            raise Halt(trouble)
        return tuple(name for name in nodes if not runs[name].is_served_by(boots[name]))

    def _stayed_up(self, nodes: Nodes) -> Nodes:
        runs, context = self._tracker.record.runs, self._context
        for _ in context.poll(REQUEST_LOST_AFTER, longest=LONGEST_PAUSE):
            nodes = tuple(name for name in nodes if self._is_still_up(name))
            if all(context.clock.time() - runs[name].boot.at >= REQUEST_LOST_AFTER for name in nodes):
                break
        return nodes

    def _is_still_up(self, node: str) -> bool:
        try:
            return not self._tracker.record.runs[node].is_served_by(current_boot(self._context, node))
        except PlatformError:
            return False

    def _request_restart(self, node: str) -> bool:
        """False if it is not known to have arrived."""
        context, run, boot = self._context, self._tracker.record.runs[node], self.boots((node,))[node]
        if run.is_served_by(boot):  # while the gate was watched
            return True
        assert isinstance(context.platform, RestartsNodes)
        self._keep_run(node, replace(run, boot=boot, restart="requested"))
        context.notice(Cause(RollProgress.REBOOTING, node=node))
        try:
            context.platform.restart(node)
        except Uncertain:
            return False
        return True

    def _unwell(self, snapshot: Snapshot | None = None) -> list[Cause]:
        snapshot = snapshot or self._stack.observe()
        found = list(ailments(snapshot, self._tracker.group, self._excused))
        found += [Cause(RollObstacle.QDEVICE_DOWN)] * (self._had_qdevice and lacks_qdevice(snapshot))
        if found:
            return found
        self._note_boot_ids()
        runs = self._tracker.record.runs
        late = not_restarted(self._context, {name: runs[name].boot for name in self._to_restart()})
        if not late:
            return []
        asked = self._options.reboots
        return [Cause(RollObstacle.REBOOT_IGNORED if asked else RollObstacle.NOT_REBOOTED, nodes=late)]

    def _unrecovered(self) -> list[Cause]:
        snapshot = self._stack.observe()
        needs_them = watch_seconds(snapshot, removal_of(self._options.goal, self._tracker.group))
        return self._unwell(snapshot) or (list(ceph_troubles(snapshot)) if needs_them else [])

    def _not_in_service(self) -> list[Cause]:
        snapshot, group = self._stack.observe(), self._tracker.group
        # The next group's guests could not go there, and would be heaped elsewhere or moved twice.
        nodes = [node for node in snapshot.nodes if node.name in group]
        by_hand = [node for node in nodes if node.in_manual_maintenance]
        closed = (n for n in nodes if (n.state == "maintenance" or n.starting) and n not in by_hand)
        self.warnings += (Cause(HaMaintenance.HA_LEFT_AS_FOUND, node=node.name) for node in by_hand)
        return [
            *map(state_of, closed),
            *unsettled(snapshot),
            *inner_ailments(snapshot, group, self._excused_inside),
            *self._stack.innermost.not_back(self._tracker.record.began_at),
        ]

    def _note_boot_ids(self) -> None:
        """For a run that expected no restart, or is older than the proof. An uptime needs only the moment."""
        for name in self._to_restart():
            run = self._tracker.record.runs[name]
            if run.boot.is_blank and (boot := current_boot(self._context, name)).id:
                self._context.notice(Cause(RollWarning.BOOT_ID_MISSING, node=name))
                self._keep_run(name, replace(run, boot=boot))

    def _keep_run(self, node: str, run: CommandRun) -> None:
        record = self._tracker.record
        self._tracker.keep(record.with_runs({**record.runs, node: run}))

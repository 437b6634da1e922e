"""A roll's life: preview, begin, resume, rerun or mark a command as done, and abandon."""

from dataclasses import replace
from functools import partial

from trimtab.cluster.stack import Stack
from trimtab.config.settings import Settings
from trimtab.execution.errors import Busy
from trimtab.execution.report import Report
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import InputError
from trimtab.model.kinds.roll import RollCommand, RollProgress, RollWarning
from trimtab.model.kinds.run import Maintenance, Prompt
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import listed
from trimtab.planning.roll.plan import Roll
from trimtab.platforms.atomic import write_atomically
from trimtab.workflows.roll.command import Command
from trimtab.workflows.roll.request import RollRequest
from trimtab.workflows.roll.runner import ASK, RollOptions, carry_out
from trimtab.workflows.roll.state import RollState, RollStore, digest
from trimtab.workflows.session import DECLINED, WorkflowSession


def roll(session: WorkflowSession, request: RollRequest) -> Report:
    store = _store(session.stack)
    command = Command(request.command, store.path.with_suffix(".lock"), session.frontend.echo)
    return session.run(partial(_roll, session, request, store, command))


def preview(
    snapshot: Snapshot, settings: Settings, request: RollRequest, live: Stack | None
) -> tuple[Roll, list[Reason]]:
    """With its warnings. On a `live` cluster, it is what is left of a roll that is unfinished."""
    record = _store(live).load() if live else None
    shown = request.resume(snapshot, settings, record)[1] if record else request.plan(snapshot, settings)
    return shown, list(request.warnings(shown, snapshot, settings, record))


def _roll(session: WorkflowSession, request: RollRequest, store: RollStore, command: Command) -> Report:
    record = store.load()
    if request.abandon:
        return _abandon(session, store, record)
    if record:
        if request.mark_done and record.command != digest(request.command):
            session.frontend.warn([Cause(RollWarning.COMMAND_CHANGED)])
        record = _resolve_doubt(record, request, command)
    elif request.rerun or request.mark_done:
        raise InputError("there is no roll to resume; without that flag a new one begins")
    snapshot = session.stack.observe()
    if record:
        drained, (record, roll) = record.drained, request.resume(snapshot, session.stack.settings, record)
        session.frontend.warn(_still_drained(name) for name in drained if name not in record.drained)
    else:
        roll = request.plan(snapshot, session.stack.settings)
        record = RollState(command=digest(request.command), began_at=session.clock.time(), groups=roll.groups)
    for node in record.left:
        command.require_program(node)
    session.frontend.warn(request.warnings(roll, snapshot, session.stack.settings, record))
    session.frontend.show_roll(roll, snapshot)
    if roll.blocked or not (roll.groups or record.done):
        return _not_begun(roll)
    most = max(map(len, roll.groups), default=1)
    if not session.frontend.confirm(Cause(Prompt.ASK_TO_ROLL, count=len(record.left), at_once=most)):
        return DECLINED
    options = RollOptions(
        goal=request.goal(session.stack.settings),
        command=command,
        restarts=request.restarts,
        settle=request.settle,
        timeout=request.timeout,
        shutdowns=frozenset(roll.shutdowns or ()),
    )
    with session.frontend.working():
        report = carry_out(session.stack, store, record, options)
    if report.ok and roll.left_out:
        return replace(
            report, verdict=Cause.all(Cause(RollProgress.ROLL_LEFT_OUT, nodes=roll.left_out), report.verdict)
        )
    return report


def _abandon(session: WorkflowSession, store: RollStore, record: RollState | None) -> Report:
    if record is None:
        return Report(verdict=Cause(RollProgress.NO_ROLL_UNFINISHED), ok=True)
    left = record.left
    if not session.frontend.confirm(Cause(Prompt.ASK_TO_ABANDON, count=len(left))):
        return DECLINED
    store.save(replace(record, groups=()))
    session.frontend.warn(map(_still_drained, record.drained))
    return Report(verdict=Cause(RollProgress.ROLL_ABANDONED, nodes=left), ok=True)


def _store(stack: Stack) -> RollStore:
    return RollStore(stack.outer.state_file("roll.json"), partial(write_atomically, mode=0o600))


def _resolve_doubt(record: RollState, request: RollRequest, command: Command) -> RollState:
    """Only a person can say what a command that failed, or was cut off, has done."""
    answered = request.rerun or request.mark_done
    if record.stage == "command" and command.is_running():
        raise Busy(Cause(RollCommand.COMMAND_STILL_RUNS, nodes=record.in_doubt))
    if record.in_doubt and not answered:
        raise Busy(Cause.all(record.doubt, ASK))
    if request.mark_done and record.stage in ("pending", "draining"):
        first = listed(name for name in record.groups[0] if name not in record.runs)
        raise InputError(
            f"the command is still to be run for {first}, so there is none to mark as done; go on without "
            "--mark-done, or use --skip to leave out a node that you have seen to"
        )
    if record.command != digest(request.command) and not answered:
        raise InputError(
            "an unfinished roll was begun with another command; --rerun goes on with this one, and "
            "--abandon forgets that roll"
        )
    if doubted := record.in_doubt:
        record = record.without_runs(doubted) if request.rerun else record.with_state(doubted, "succeeded")
    return replace(record, command=digest(request.command))


def _still_drained(node: str) -> Cause:
    return Cause(Maintenance.DRAINED_UNTIL_UNDRAIN, node=node)


def _not_begun(roll: Roll) -> Report:
    stuck = list(dict.fromkeys(entry.node or "" for entry in roll.blocked))
    why = roll.blocked[0].reason if roll.blocked and not roll.groups else None
    return Report(
        verdict=Cause(RollProgress.ROLL_NOT_BEGUN, why, nodes=stuck if roll.groups else ()), ok=False
    )

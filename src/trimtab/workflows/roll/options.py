"""What the parts of a running roll share: its options, and the error that stops it."""

from dataclasses import dataclass

from trimtab.execution.errors import CausedError
from trimtab.model.cause import Cause
from trimtab.model.goal import Goal
from trimtab.model.kinds.roll import RollCommand
from trimtab.workflows.roll.command import Command

ASK = Cause(RollCommand.RERUN_OR_MARK_DONE)


class Halt(CausedError):
    """The roll goes no further, and stays where a later one can take it up."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RollOptions:
    """How each group of a roll is drained, treated and waited for."""

    goal: Goal
    command: Command | None
    restarts: bool = True  # each node is expected to restart
    reboots: bool = False  # and trimtab asks for that, once the command has ended
    settle: float  # for which nodes must stay healthy once they are back
    timeout: float  # for the command, and again for each wait
    shutdowns: frozenset[str] = frozenset()  # the guests that were named for that
    balance: Goal | None = None  # for the end
    own_node: str | None = None  # the one that this process runs on, and so does not outlive

"""The errors that end a change of a count, with their causes."""

from collections.abc import Sequence

from trimtab.daemon.summary import error_text
from trimtab.model.cause import Cause, Reason
from trimtab.model.errors import TrimtabError
from trimtab.model.kinds.scaling import Resize, Shrink
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS


class ResizeError(TrimtabError):
    """A change of a node group cannot go on."""

    def __init__(self, cause: Reason) -> None:
        super().__init__(say(cause, CONFIG_KEYS))
        self.cause = cause


class NotDrained(ResizeError):
    """The drain began and did not end, so workloads may have been disturbed for nothing."""

    def __init__(self, nodes: Sequence[str], *because: Reason) -> None:
        super().__init__(Cause(Shrink.NOT_REMOVED, *because, nodes=nodes))
        self.nodes = nodes


def failure_of(error: Exception) -> Reason:
    return error.cause if isinstance(error, ResizeError) else Cause(Resize.RESIZE_FAILED, error_text(error))

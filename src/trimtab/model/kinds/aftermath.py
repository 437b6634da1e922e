"""What a migration that failed or hangs has left behind, and what a person should do about it."""

from enum import auto

from trimtab.model.cause import Kind


class Aftermath(Kind):
    """Each ends in the next step."""

    STAYED = auto()
    MOVED_ANYWAY = auto()
    LOCK_LEFT = auto()
    TASK_HANGS = auto()

"""What can keep trimtab from acting. Nothing has been moved when one of these is raised."""

from trimtab.model.errors import TrimtabError


class JournalError(TrimtabError):
    """The journal cannot be read or written."""


class Busy(TrimtabError):
    """Another process is acting on the cluster."""


class StalePlan(TrimtabError):
    """A reviewed plan no longer fits the cluster. The message names the move and the cause."""

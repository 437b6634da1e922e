"""Stand-ins for the operator's command in a roll."""

from types import SimpleNamespace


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

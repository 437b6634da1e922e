"""A stand-in for Occopus' REST service, written from a description of its protocol. It is not Occopus."""

from contextlib import contextmanager
from itertools import count
from urllib.parse import unquote

from tests.support.stub_server import stub_server


class Infrastructure:
    """One group. Requests only queue; `work()` does what Occopus would do some time later."""

    def __init__(self, name, group, size, lowest, highest):
        self.name, self.group, self.lowest, self.highest = name, group, lowest, highest
        self.instances, self.queue, self.target, self._numbers = {}, [], size, count(1)
        self.work()

    def work(self):
        floor = max(self.lowest, 1)
        while self.queue:
            method, value = self.queue.pop(0)
            if method == "scaleto":
                self.target = max(floor, min(int(value), self.highest))
            elif self.target > floor and self.instances.pop(value, None):
                self.target -= 1
        while len(self.instances) < self.target:
            number = next(self._numbers)
            self.instances[f"id-{number}"] = {"resource_address": f"192.0.2.{number}", "state": "ready"}
        while len(self.instances) > self.target:
            self.instances.popitem()

    def answer(self, request):
        _, _, name, *rest = map(unquote, request.path.split("/"))
        if name != self.name or rest[1:2] not in ([], [self.group]):
            return 200, {"status_code": 300, "reason": "ERROR", "message": "no such infrastructure or node"}
        if request.method == "POST":
            self.queue.append((rest[0], rest[2]))
            return 200, {"method": rest[0], "infraid": name, "nodename": self.group}
        if not self.instances:
            return 500, "Internal Server Error"
        scaling = {
            "actual": len(self.instances),
            "target": self.target,
            "min": self.lowest,
            "max": self.highest,
        }
        return 200, {self.group: {"instances": self.instances, "scaling": scaling}}


@contextmanager
def occopus_stand_in(name="shop", group="worker", size=3, lowest=1, highest=5):
    infrastructure = Infrastructure(name, group, size, lowest, highest)
    with stub_server(infrastructure.answer) as server:
        infrastructure.server = server
        infrastructure.settings = {"url": server.url, "infrastructure": name}
        yield infrastructure

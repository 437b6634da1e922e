"""What the webhook is to do, kept in the cluster: any instance may arm it, and any replica may serve it."""

from collections.abc import Callable
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from trimtab.model.errors import Transient
from trimtab.platforms.kubernetes.moving.leases import Leases
from trimtab.platforms.kubernetes.moving.objects import ATTEMPTS
from trimtab.platforms.kubernetes.steering.admission import Arming

NAME = "steering"
ByOwner = dict[str, Arming]
STORED = TypeAdapter(ByOwner)


class Armings:
    def __init__(self, leases: Leases, now: Callable[[], float]) -> None:
        self._leases, self._now = leases, now

    def read(self) -> ByOwner:
        return _parsed(self._leases.read(NAME)[1])

    def arm(self, owner: str, arming: Arming) -> None:
        self._change(lambda armings: armings | {owner: arming})

    def claim(self, owner: str, name: str) -> Arming | None:
        taken = self.take(
            lambda key, one: key == owner and one.name in ("", name) and one.until > self._now()
        )
        return taken.get(owner)

    def withdraw(self, arming: Arming) -> None:
        self.take(lambda _, one: one == arming)

    def take(self, wanted: Callable[[str, Arming], bool]) -> ByOwner:
        before, after = self._change(
            lambda now: {key: one for key, one in now.items() if not wanted(key, one)}
        )
        return {key: one for key, one in before.items() if key not in after}

    def _change(self, edit: Callable[[ByOwner], ByOwner]) -> tuple[ByOwner, ByOwner]:
        for _ in range(ATTEMPTS):
            version, text = self._leases.read(NAME)
            before = _parsed(text)
            after = edit(before)
            if after == before or self._leases.swap(
                NAME, version, STORED.dump_json(after).decode() if after else ""
            ):
                return before, after
        raise Transient("others keep changing the webhook's armings")


def _parsed(text: str) -> ByOwner:
    with suppress(ValidationError):
        return STORED.validate_json(text)
    return {}

"""One instance scales a cluster. The lead is apart from the daemon's, which gives way to every drain."""

from contextlib import ExitStack
from functools import cache, partial

from trimtab.autoscaling.runtime import ScalingRuntime
from trimtab.cluster.lease import Lease
from trimtab.cluster.state import Lock, seat_of
from trimtab.daemon.leadership import why_not_master
from trimtab.execution.errors import Busy
from trimtab.execution.platform import Platform


class Lead:
    def __init__(self, site: ScalingRuntime) -> None:
        self._site, self._opened = site, ExitStack()
        self._locks = {site.cluster: Lock(site.directory, site.cluster, "scaling")}  # by name, then by id
        self._claim: tuple[Platform, Lease] | None = None

    @property
    def warnings(self) -> list[str]:
        if not (self._claim and (lack := self._claim[1].not_permitted)):
            return []
        return [f"no lease can be kept in the cluster, as {lack}. Let only this instance scale it"]

    def require(self, *, everywhere: bool) -> None:
        """Take the lead or keep it, or raise Busy. Unless `everywhere`, only among this machine's own."""
        site = self._site
        if everywhere:
            site.identify()
        self._locks.setdefault(site.cluster, Lock(site.directory, site.cluster, "scaling"))
        for lock in self._locks.values():
            if not lock.take():
                raise Busy(f"another trimtab ({lock.holder}) scales this cluster")
        site.store.take_over()
        if not everywhere:
            return
        if self._claim is None:
            platform = self._opened.enter_context(self._site.platform())
            seat = cache(partial(seat_of, self._site.directory))
            self._claim = platform, Lease(platform, "scaling", self._site.clock, seat)
        platform, lease = self._claim
        if self._site.settings.daemon.master_only and (why := why_not_master(platform)):
            self.resign()
            raise Busy(why)
        if rival := lease.hold(acting=True):
            raise Busy(f"another trimtab (on {rival.holder}) scales this cluster")

    def renew(self) -> None:
        if self._claim:
            self._claim[1].hold(acting=True)

    def resign(self) -> None:
        if self._claim:
            self._claim[1].release()
        self._claim = None
        self._opened.close()
        for lock in self._locks.values():
            lock.release()

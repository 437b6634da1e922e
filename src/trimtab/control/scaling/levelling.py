"""After a group has grown: one balancing cycle, so that the new nodes get their share."""

from collections.abc import Collection

from trimtab.control.daemon.keeper import Keeper
from trimtab.control.scaling.site import Site
from trimtab.control.stop import Stop
from trimtab.planning.problems import open_problems

# New nodes are no passing spike, so the imbalance need not last. Budgets, rests and quiet hours hold.
AT_ONCE = {"sustain": 0, "calm": 0, "forecast": 0, "settle": 0}


def level_onto(site: Site, nodes: Collection[str], stop: Stop) -> str | None:
    """Returns the verdict, or None while the load of one of these nodes is unknown."""
    settings = site.settings
    if settings.daemon.ask_first or site.pause.holds:
        return "balancing is left to the daemon, which is paused or asks first"
    balance = settings.balance.model_copy(update={"repair_rules": False, "repair_pins": False})
    daemon = settings.daemon.model_copy(update=AT_ONCE)
    settings = settings.model_copy(update={"balance": balance, "daemon": daemon})
    inner = settings.for_inner()
    with site.operator(settings, stop) as (platform, operator):
        keeper = Keeper(platform, operator, inner, site.clock)
        snapshot = keeper.look()
        if not snapshot.unmeasured.isdisjoint(nodes):
            return None
        if not any(open_problems(snapshot, inner.goal())):  # then nobody is interrupted
            return keeper.cycle(snapshot, balancing=True).verdict
        with operator.acting():  # until the turn is ours, the daemon may be filling the same nodes
            return keeper.cycle(keeper.look(), balancing=True).verdict

"""Lets the daemon look after a replayed cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from trimtab.config.settings import Settings
from trimtab.control.daemon.keeper import Keeper
from trimtab.control.operator import Operator
from trimtab.model.snapshot import Snapshot
from trimtab.replay.cluster import Migration, ReplayedCluster, VirtualClock
from trimtab.replay.sources import Usage

LONGEST_TICK = 300  # looks more often than the samples change would find nothing new


def replay_balancing(
    snapshot: Snapshot,
    usage: Usage,
    settings: Settings,
    start: float,
    on_progress: Callable[[float], None] = lambda share: None,
) -> list[Migration]:
    """What comes before `start` is only the cluster's history."""
    clock = VirtualClock(start)
    cluster = ReplayedCluster(snapshot, usage, clock)
    tick, due = min(usage.step, LONGEST_TICK), start + settings.daemon.delay
    with _acting(settings) as acting:
        keeper = Keeper(cluster, Operator(cluster, acting, clock), acting, clock)
        keeper.watch.outlook.recall(cluster.observe())
        while clock.now < usage.end:
            keeper.tidy()
            seen = keeper.look()
            balancing = clock.now >= due and not keeper.is_settling()
            if balancing:
                due = clock.now + settings.daemon.interval
            if keeper.is_pressed(seen) or balancing:
                keeper.cycle(seen, balancing=balancing)
            clock.now = start + ((clock.now - start) // tick + 1) * tick
            on_progress((clock.now - start) / (usage.end - start))
    return cluster.migrations


@contextmanager
def _acting(settings: Settings) -> Iterator[Settings]:
    """With a journal of its own, and moving even where the real daemon only observes."""
    with TemporaryDirectory(prefix="trimtab-replay-") as directory:
        changes = {
            "state_dir": Path(directory),
            "daemon": settings.daemon.model_copy(update={"observe_only": False}),
            "moves": settings.moves.model_copy(update={"enabled": True}),
        }
        yield settings.model_copy(update=changes)

"""A node that is told to reboot or to power off."""

from trimtab.simulation.cluster import Node
from trimtab.simulation.state import State

DELAY = 2  # between the reply and the shutdown, in which the node still looks healthy
DOWN_SECONDS = 90


def shut_down(state: State, node: Node, *, comes_back: bool) -> None:
    """The guests that are still on it are stopped, and stay so."""

    def switch(on: bool) -> None:
        state.statistics.look()  # so that the change is dated now
        node.online = on
        for guest in () if on else state.cluster.guests_on(node.name):
            guest.running = False
        state.statistics.look()

    state.timeline.after(DELAY, lambda: switch(False))
    if comes_back:
        state.timeline.after(DELAY + DOWN_SECONDS, lambda: switch(True))

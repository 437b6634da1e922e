"""The migrations that make room for a new guest, on random small clusters and against brute force."""

from itertools import product
from random import Random

import pytest

from trimtab.model.goal import Goal
from trimtab.model.snapshot import Ceilings, Node, Snapshot, Workload
from trimtab.planning import planner
from trimtab.planning.failover.headroom import Baseline
from trimtab.planning.new_guest.choice import HostChoice
from trimtab.planning.new_guest.moves import plan_room
from trimtab.planning.new_guest.reservations import NewGuest, with_guest
from trimtab.planning.placement import Placement
from trimtab.planning.reprieve import Reprieve
from trimtab.planning.request import PlanRequest

CEILING = 90


def crowded(seed, hosts="abc", failover=0):
    """With a guest that is just too large for the emptiest host."""
    random, guests = Random(seed), []
    for host in hosts:
        for _ in range(3):
            size = {"memory": random.randint(4, 29)}
            key, cost = str(len(guests)), random.randint(1, 20)
            guests.append(Workload(id=key, node=host, used=size, assigned=size, cost=cost))
    limits, ceilings = {"used": {"memory": 100}}, Ceilings(optional={"memory": CEILING}, drain={"memory": 97})
    nodes = tuple(Node(name=one, capacity={"memory": 100}, limits=limits, ceilings=ceilings) for one in hosts)
    snapshot = Snapshot(nodes=nodes, workloads=tuple(guests))
    size = CEILING - min(loads(snapshot).values()) + random.randint(1, 20)
    guest = NewGuest(name="new", size={"memory": size})
    return HostChoice(snapshot=snapshot, goal=Goal(failover=failover), guest=guest, closed={})


def loads(snapshot):
    guests = snapshot.workloads
    return {n.name: sum(one.used["memory"] for one in guests if one.node == n.name) for n in snapshot.nodes}


def room_for(choice):
    return plan_room(choice, lambda snapshot, goal: planner.plan(snapshot, PlanRequest(goal)), Reprieve())


def cheapest_by_brute_force(choice):
    """Of the ways in which only the guests of the chosen host move."""
    snapshot, costs = choice.snapshot, []
    for host in snapshot.node_by_name:
        own = [one for one in snapshot.workloads if one.node == host]
        for targets in product(snapshot.node_by_name, repeat=len(own)):
            moves = {one: to for one, to in zip((one.id for one in own), targets, strict=True) if to != host}
            if max(loads(with_guest(snapshot.with_placement(moves), choice.guest, host)).values()) <= CEILING:
                costs.append(sum(one.cost for one in own if one.id in moves))
    return min(costs, default=None)


def after(choice, room):
    """Each step is judged as the executor would."""
    placement = Placement(choice.snapshot)
    for wave in room.plan.waves:
        moves = {move.workload: move.target for move in wave}
        assert placement.group_refusal(moves) is None
        placement.put(moves)
    return with_guest(choice.snapshot.with_placement(room.plan.destinations), choice.guest, room.host)


@pytest.mark.slow
def test_the_moves_are_safe_make_room_and_cost_the_least():
    compared = 0
    for choice in map(crowded, range(25)):
        room, least = room_for(choice), cheapest_by_brute_force(choice)
        assert choice.best is None
        if room:
            assert max(loads(after(choice, room)).values()) <= CEILING
        if least is not None:
            assert room.plan.cost == least
            compared += 1
    assert compared > 10


@pytest.mark.slow
def test_the_moves_and_the_guest_leave_n_plus_1_as_it_was():
    choices = [crowded(seed, "abcde", failover=1) for seed in range(8)]
    planned = [(choice, room) for choice in choices if (room := room_for(choice))]
    for choice, room in planned:
        assert Baseline(choice.snapshot, 1).loss_in(after(choice, room)) is None
    assert planned

"""What the daemon does about load by default: overload, lasting imbalance, and an idle cluster."""

import pytest

from tests.support.causes import has, kinds, made
from tests.support.simulated import vm
from tests.support.unattended import crowd, evenly
from trimtab.model.kinds.contention import Contended
from trimtab.model.kinds.daemon import DaemonState
from trimtab.model.kinds.planning import Summary, Wrong
from trimtab.simulation.cluster import Node

HOURLY = {"interval": 3600}


def test_cpu_overload_is_relieved_although_memory_is_what_is_balanced(world):
    w = world("a b c", *crowd(count=4, cores=7.9, vcpus=8), *evenly("bc", first=200))
    one = w.start()
    assert made(one.tick()) == 1
    assert has(one.rows()[0].move.reason, Contended.SAVES_OVERLOAD, node="a", resource="cpu")


def test_an_idle_cluster_is_left_alone_unless_it_is_to_be_levelled(world):
    w = world("a b c", *crowd(count=4, gib=4), vm(200, "b", 2), vm(300, "c", 2))
    one = w.start(daemon={"sustain": 0})
    assert kinds(one.tick()) == [Summary.NOTHING_TO_MOVE, DaemonState.HIGHEST_LOAD]
    one.daemon.close()
    assert made(w.start(daemon={"objective": "balance"}).tick()) == 2


@pytest.mark.slow
def test_overload_waits_neither_for_the_interval_nor_for_the_debounce(world):
    w = world("a b c", *evenly("abc", 6))
    one = w.start(daemon=HOURLY)
    one.tick()
    w.use(100, 45)
    began = w.clock.time()
    one.run(60)
    assert w.sim.migrations[0].started - began <= 60
    assert len(w.on("a")) < 6


@pytest.mark.slow
def test_cpu_overload_does_not_wait_for_a_long_mean_where_cpu_is_balanced(world):
    w = world("a b", *evenly("ab", cores=3, vcpus=8))
    one = w.start(daemon=HOURLY, balance={"resources": "cpu"})
    one.tick()
    for vmid in w.on("a"):
        w.cluster.guests[vmid].cpu_used = 7.9
    w.sim.advance()
    one.run(110)
    assert len(w.on("a")) < 4


@pytest.mark.slow
def test_a_backup_only_puts_the_levelling_off(world):
    w = world("a b c", *crowd(gib=14), *crowd("b", 4, gib=8, first=200))
    w.sim.back_up("a", "--all 1 --mode snapshot", w.on("a"), 100)
    w.sim.advance()
    one = w.start()
    one.tick()
    assert len(w.on("a")) == 6
    one.after(700)
    assert len(w.on("a")) == 3


@pytest.mark.slow
def test_a_new_node_is_filled_even_if_that_takes_more_than_one_budget(world):
    w = world("a b c", *evenly("abc", 8, gib=5))
    one = w.start(daemon={"sustain": 0}, search={"max_moves": 4})
    one.tick()
    w.cluster.add(Node("d"))
    w.sim.advance()
    assert made(one.after(60)) == 4  # which leaves no wide imbalance
    one.after(60)
    assert sorted(len(w.on(node)) for node in "abcd") == [6, 6, 6, 6]


def test_a_node_that_no_move_helps_is_named_first(world):
    w = world("a b", vm(100, "a", 48), vm(101, "a", 47), vm(200, "b", 70))
    verdict = w.start().tick()
    assert has(verdict, Wrong.OVERLOADED, node="a", load=95)
    assert not has(verdict, Summary.NOTHING_TO_MOVE)
    assert w.moved == []

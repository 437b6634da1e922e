"""The host for a new VM, on the simulator: choosing it, migrating to make room, and waking one."""

from datetime import UTC, datetime

import pytest

from tests.support.causes import has
from tests.support.operating import Killed
from tests.support.simulated import ct, vm
from tests.support.sleeping import Site
from trimtab.autoscaling.make_room import NoRoom, make_room, release_room
from trimtab.cluster.reservations import SECONDS
from trimtab.daemon.loop import Daemon
from trimtab.daemon.pause import Pause
from trimtab.model.cause import Cause
from trimtab.model.errors import InputError
from trimtab.model.kinds.daemon import Throttled, Withheld
from trimtab.model.kinds.failover import Failover
from trimtab.model.kinds.new_guest import NoHost, RoomFor
from trimtab.model.kinds.planning import Barred, NodeIs
from trimtab.model.kinds.power import PowerTrouble
from trimtab.model.plan import Move, Plan
from trimtab.model.power import PowerRecord
from trimtab.planning.new_guest.reservations import NewGuest
from trimtab.simulation.cluster import GIB
from trimtab.simulation.faults import BrokenArrival, FailedMigration, NodeLoss

TAG = "node-group.worker"


def worker(name="w1", gib=20, **fields):
    return NewGuest(name=name, size={"memory": gib * GIB, "cpu": 2}, group="worker", **fields)


def guests(**sizes):
    """Those on a have the VMIDs from 110, those on b from 120, and so on."""
    return [
        vm(110 + 10 * "abcde".index(node) + number, node, gib)
        for node, each in sizes.items()
        for number, gib in enumerate(each)
    ]


@pytest.fixture
def site_of(tmp_path):
    """The hosts `asleep` are empty, and have been off for an hour."""

    def build(*parts, nodes="a b c", asleep="", by="daemon", **sections):
        site = Site(tmp_path, *parts, nodes=nodes, **{"failover": 0, **sections})
        del site.cluster.guests[100]
        platform, size = site.start().platform, {"memory": 100 * GIB, "cpu": 32}
        for name in asleep:
            since, proof = site.clock.time() - 3600, platform.probe(name).identity
            record = PowerRecord(stage="asleep", by=by, since=since, proof=proof, capacity=size)
            platform.keep_power_record(name, record)
            site.cluster.nodes[name].online = False
        site.sim.next_sample()
        return site

    return build


def place(site, guest=None, **sections):
    return make_room(site.start(**sections).stack, guest or worker())


def refusal(site, guest=None, **sections):
    with pytest.raises(NoRoom) as error:
        place(site, guest, **sections)
    assert not [pool for pool in site.cluster.pools if "lease-room" in pool]
    return error.value.cause


def moves(site):
    return [(one.vmid, one.target) for one in site.sim.migrations]


def window(site, starts_in, **fields):
    start = datetime.fromtimestamp(site.clock.time() + starts_in, UTC).strftime("%H:%M")
    return {"start": start, "hours": 2, "timezone": "UTC", **fields}


def start_vm(site, name, host, gib=20, vmid=900):
    site.cluster.add(vm(vmid, host, gib, name=name, tags=[TAG], memory_used=GIB))
    site.sim.next_sample()


def test_workers_are_spread_and_count_in_full_before_they_exist(site_of):
    site = site_of(*guests(a=[10], b=[45], c=[50]))
    assert [place(site, worker(f"w{number}", 30)) for number in range(4)] == ["a", "b", "c", "a"]
    assert place(site, worker("w1", 30)) == "b"
    with pytest.raises(NoRoom) as error:
        place(site, worker("w4", 30))
    assert has(error.value.cause, Barred.ABOVE_CEILING, node="a")


def test_a_vm_that_has_just_started_counts_in_full_for_a_while(site_of):
    site = site_of(*guests(a=[40], b=[80], c=[80]))
    site.sections["nodes"] = {"overcommit": {"memory": 2}}
    start_vm(site, "w1", place(site, worker("w1", 30)), 30)
    with pytest.raises(NoRoom):
        place(site, worker("w2", 30))
    site.clock.sleep(SECONDS + 1)
    assert place(site, worker("w2", 30)) == "a"


@pytest.mark.parametrize("name", ["w1", "another"])
def test_no_host_is_woken_because_one_shows_no_load_just_after_a_guest_starts(site_of, name):
    site = site_of(*guests(a=[10], b=[80], c=[80]), nodes="a b c d", asleep="d", speed=10)
    site.sections["power"] = {"hosts": {"d": {"wake": "wol"}}}
    assert place(site) == "a"
    site.cluster.add(vm(900, "a", 20, name=name, memory_used=GIB))
    assert "a" in site.snapshot().unmeasured
    assert (place(site, worker("w2")), site.phase("d")) == ("a", "off")


@pytest.mark.parametrize("selector", ["w*", f"tag:{TAG}", "tag:edge", "pool:k3s"])
def test_the_rules_that_would_match_it_hold(site_of, selector):
    site = site_of(*guests(a=[10], b=[20], c=[30]))
    rules = [{"name": "r", "kind": "node-affinity", "guests": [selector], "nodes": ["c"]}]
    assert place(site, worker(tags=("edge",), pool="k3s"), rules=rules) == "c"


def test_it_keeps_off_exclusive_nodes(site_of):
    site = site_of(*guests(a=[10], b=[20], c=[30]))
    rules = [{"name": "r", "kind": "node-affinity", "guests": [110], "nodes": ["a"], "exclusive": True}]
    assert place(site, rules=rules) == "b"


@pytest.mark.parametrize("strict", [True, False])
def test_only_a_hard_anti_affinity_limits_a_group_to_one_worker_a_host(site_of, strict):
    rules = [{"name": "r", "kind": "anti-affinity", "guests": ["w*"], "strict": strict}]
    site = site_of(*guests(a=[10], b=[20]), nodes="a b", rules=rules)
    assert [place(site, worker(name)) for name in ("w1", "w2")] == ["a", "b"]
    if strict:
        with pytest.raises(NoRoom) as error:
            place(site, worker("w3"))
        assert has(error.value.cause, Barred.ANTI_AFFINITY, rule="r")
    else:
        assert place(site, worker("w3")) == "a"


def test_no_host_is_chosen_at_the_price_of_n_plus_1(site_of):
    site = site_of(*guests(a=[45], b=[45]), nodes="a b")
    assert has(refusal(site, failover=1), Failover.LOSES_HEADROOM)
    assert (moves(site), place(site)) == ([], "a")


def test_it_passes_over_hosts_that_are_closed_or_about_to_be(site_of):
    site = site_of(*guests(a=[1], b=[2], c=[3], d=[4], e=[50]), nodes="a b c d e")
    site.sim.inject(NodeLoss("c", seconds=120))
    site.clock.sleep(200)
    nodes = {"maintenance": ["a"], "maintenance_windows": [window(site, 1200, nodes=["b"])]}
    stack, lacks = site.start(nodes=nodes).stack, Cause(Barred.NO_SUCH_RESOURCE, node="d", resource="disk")
    assert make_room(stack, worker(), lambda: {"d": lacks}) == "e"
    with pytest.raises(NoRoom) as error:
        make_room(stack, worker("w2", 80), lambda: {"d": lacks})
    for kind in (NodeIs.IN_MAINTENANCE, NoHost.WINDOW_IS_NEAR, Throttled.ON_PROBATION):
        assert has(error.value.cause, kind)


def test_a_host_that_the_brake_bars_gets_neither_the_vm_nor_a_guest_that_makes_room(site_of):
    site = site_of(*guests(a=[60, 10, 10], b=[1], c=[88]))
    site.sim.inject(BrokenArrival(111), BrokenArrival(112))
    stack = site.start().stack
    for vmid in ("111", "112"):
        stack.apply(Plan(waves=((Move(workload=vmid, source="a", target="b"),),)), replan=False)
    assert stack.outer.barred(stack.observe()) == {"b"}
    tried = moves(site)
    assert has(refusal(site, worker(gib=35)), NoHost.HOST_REFUSES, node="b")
    assert moves(site) == tried


def test_a_misspelt_tag_names_its_setting(site_of):
    with pytest.raises(InputError, match=r"groups\.worker\.tags: .* trimtab_ignor"):
        place(site_of(), worker(tags=("trimtab_ignor",)))


CROWDED = {"a": [60, 5, 10], "b": [75], "c": [78]}


def test_the_cheapest_migration_makes_room(site_of):
    site = site_of(*guests(**CROWDED))
    assert (place(site), [vmid for vmid, _ in moves(site)]) == ("a", [111])
    assert has(site.start().stack.outer.journal.since(0)[0].move.reason, RoomFor.MOVED_FOR_NEW_GUEST)


@pytest.mark.slow
def test_a_guest_of_another_host_moves_aside_first_if_it_must(site_of):
    site = site_of(*guests(a=[62, 14], b=[74, 6], c=[82]))
    assert place(site) == "a"
    assert moves(site) == [(121, "c"), (111, "b")]


def test_room_is_made_where_only_assigned_memory_is_short(site_of):
    idle = [vm(one.vmid, one.node, one.memory / GIB, memory_used=GIB) for one in guests(a=[75, 10], b=[85])]
    site = site_of(*idle, nodes="a b")
    assert (place(site), moves(site)) == ("a", [(111, "b")])


@pytest.mark.parametrize(
    "parts",
    [
        guests(a=[72, 3], b=[86], c=[86]),  # the small one could move, and would leave too little
        [*guests(a=[65], b=[75], c=[78]), ct(200, "a", 10)],
        [*guests(a=[65], b=[75], c=[78]), vm(200, "a", 10, tags=["trimtab_soft_pin_a"])],
    ],
    ids=["too little", "downtime", "soft rule"],
)
def test_nothing_moves_unless_room_results_without_harm(site_of, parts):
    site = site_of(*parts)
    assert has(refusal(site, guests={"move_containers": "always"}), NoHost.NO_MOVES_MAKE_ROOM)
    assert moves(site) == []


@pytest.mark.parametrize("hold", ["ask_first", "pause", "quiet_hours", "moves_per_hour"])
def test_what_holds_balancing_up_holds_these_moves_up(site_of, tmp_path, hold):
    site = site_of(*guests(**CROWDED))
    value, kind = {
        "ask_first": (True, NoHost.MOVES_NEED_APPROVAL),
        "pause": (None, Withheld.PAUSED),
        "quiet_hours": ([window(site, -60)], Throttled.QUIET_HOURS),
        "moves_per_hour": (0, Throttled.RATE_LIMITED),
    }[hold]
    if hold == "pause":
        Pause(tmp_path / "one").begin(0)
    assert has(refusal(site, daemon={} if hold == "pause" else {hold: value}), kind)
    assert moves(site) == []


def test_a_failed_migration_is_not_repeated_and_is_told(site_of):
    site = site_of(*guests(a=[70, 5], b=[75], c=[78]))
    site.sim.inject(FailedMigration(111))
    assert has(refusal(site), NoHost.MOVES_MADE_NO_ROOM, node="a")
    assert len(moves(site)) == 1


FULL = {"a": [75], "b": [75], "c": [75]}
FIVE = "a b c d e"


def test_one_host_is_woken_for_all_that_it_holds(site_of):
    site = site_of(*guests(**FULL), nodes=FIVE, asleep="de", speed=10)
    assert [place(site, worker(name)) for name in ("w1", "w2")] == ["d", "d"]
    assert (site.phase("d"), site.phase("e"), site.node("d").state) == ("up", "off", "online")


@pytest.mark.parametrize(
    ("sizes", "saving", "host"),
    [
        (CROWDED, {}, "a"),
        (CROWDED, {"boot_time": 1}, "d"),
        (CROWDED, {"wake_above": 80}, "d"),
    ],
    ids=["quick", "slower than a boot", "a host is needed anyway"],
)
def test_it_migrates_unless_a_wake_is_quicker_or_due_anyway(site_of, sizes, saving, host):
    site = site_of(*guests(**sizes), nodes="a b c d", asleep="d", speed=10)
    assert place(site, power=site.sections["power"] | {"saving": saving}) == host
    assert (len(moves(site)), site.phase("d")) == ((1, "off") if host == "a" else (0, "up"))


@pytest.mark.slow
def test_a_host_is_woken_for_the_guests_that_are_in_the_way(site_of):
    site = site_of(*guests(a=[45, 30], b=[75], c=[75]), nodes="a b c d", asleep="d")
    rules = [{"name": "r", "kind": "node-affinity", "guests": ["w*"], "nodes": ["a"]}]
    assert (place(site, rules=rules), moves(site)) == ("a", [(111, "d")])


@pytest.mark.slow
def test_no_host_is_woken_in_vain_or_against_a_person(site_of):
    site = site_of(*guests(**FULL), nodes=FIVE, asleep="de")
    site.start().power.claim("e")
    cause = refusal(site, worker(gib=95))
    assert has(cause, NoHost.SLEEPERS_DO_NOT_HELP, nodes=["d"])
    site.start().power.claim("d")
    assert has(refusal(site), NoHost.OFF_BY_A_PERSON, node="d")
    assert (site.phase("d"), site.phase("e")) == ("off", "off")


@pytest.mark.slow
def test_after_a_host_that_does_not_wake_the_next_is_tried(site_of):
    site = site_of(*guests(**FULL), nodes=FIVE, asleep="de", speed=10)
    site.sim.node_power.unbootable.add("d")
    site.sections["power"] |= {"wake_timeout": 20}
    assert place(site) == "e"
    assert has(site.node("d").power.trouble, PowerTrouble.DID_NOT_WAKE)


@pytest.mark.slow
@pytest.mark.parametrize("remedy", ["migration", "wake"])
def test_a_kill_after_any_write_leads_to_the_same_end(site_of, remedy):
    for fatal in range(1, 99):
        site = site_of(
            *guests(**CROWDED if remedy == "migration" else FULL), nodes=FIVE, asleep="de", speed=10
        )
        one, writes = site.start(str(fatal)), []

        def dies(request, writes=writes, fatal=fatal):
            writes += [request] * (request.method != "GET")
            return len(writes) >= fatal

        one.wire.dies_after = dies
        try:
            make_room(one.stack, worker())
        except Killed:
            host = make_room(site.start(str(fatal)).stack, worker())
        else:
            break
        expected = ("a", 1, "off") if remedy == "migration" else ("d", 0, "up")
        assert (host, len(moves(site)), site.phase("d"), site.phase("e")) == (*expected, "off")
    assert 4 < fatal < 98


class Beside:
    """A daemon on another machine, which saves power."""

    def __init__(self, site, **sections):
        saving = {"enabled": True, "min_on": 0}
        one = site.start("other", power=site.sections["power"] | {"saving": saving}, **sections)
        self._clock = site.clock
        self.daemon = Daemon(lambda: one.settings, lambda settings: [(one.platform, settings)], site.clock)

    def run(self, minutes):
        end = self._clock.monotonic() + 60 * minutes
        while self._clock.monotonic() < end:
            self.daemon.tick()
            self._clock.sleep(100)


@pytest.mark.slow
@pytest.mark.parametrize("end", ["forgotten", "destroyed"])
def test_the_daemon_leaves_a_reserved_host_alone_and_lets_it_sleep_afterwards(site_of, end):
    site = site_of(*guests(a=[30] * 2, b=[30] * 2, c=[30] * 2, d=[30] * 2), nodes=FIVE, asleep="e")
    daemon = Beside(site, daemon={"sustain": 0, "objective": "balance"})
    assert place(site, worker(gib=75), daemon={"ask_first": True}) == "e"
    if end == "destroyed":
        start_vm(site, "w1", "e", 75)
    daemon.run(25)
    assert (site.phase("e"), moves(site)) == ("up", [])
    site.cluster.guests.pop(900, None)
    if end == "destroyed":
        release_room(site.start().stack, "w1")
    daemon.run(20)
    assert site.phase("e") == "off"


@pytest.mark.slow
def test_no_other_host_sleeps_while_a_new_vm_has_yet_to_show_its_load(site_of):
    site = site_of(*guests(a=[5], b=[10], c=[10], d=[10], e=[10]), nodes=FIVE).proved("e")
    assert place(site) == "a"
    (beside := Beside(site)).run(20)
    assert site.phase("e") == "up"
    assert has(beside.daemon.reporter.status.power.holding, RoomFor.ROOM_RESERVED, node="a")


def test_workers_that_share_a_host_call_for_no_move(site_of):
    site = site_of(*(vm(200 + at, "a", 10, tags=[TAG]) for at in range(3)), *guests(b=[30], c=[30]))
    plan = site.start().stack.plan().plan
    assert (plan.moves, plan.unresolved) == ([], ())


@pytest.mark.parametrize("tagged", [True, False])
def test_balancing_keeps_workers_spread(site_of, tagged):
    workers = [vm(200 + at, node, 20, tags=[TAG] * tagged) for at, node in enumerate("ab")]
    site = site_of(*workers, vm(110, "a", 40, tags=["trimtab_ignore"]), nodes="a b")
    assert site.start().stack.plan().plan.destinations == ({} if tagged else {"200": "b"})
    goal = site.start(search={"drain": ["a"]}).stack.settings.goal()
    assert site.start().stack.plan(goal).plan.destinations == {"200": "b"}


def test_without_failover_a_host_that_keeps_the_headroom_is_preferred(site_of):
    """On c, the emptiest, the worker would take the only room in which the large guest could restart."""
    site = site_of(*guests(a=[65], b=[20, 20], c=[10, 10]))
    assert place(site) == "b"


def test_a_worker_may_have_as_many_cores_as_its_host_and_no_more(site_of):
    site = site_of(*guests(a=[10], b=[20], c=[30]))
    assert has(refusal(site, NewGuest(name="w1", size={"cpu": 33})), Barred.NODE_TOO_SMALL)
    assert place(site, NewGuest(name="w1", size={"cpu": 32})) == "a"

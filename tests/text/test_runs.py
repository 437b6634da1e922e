"""Whole verdicts and log lines, as real runs and cycles on the simulator give them."""

from dataclasses import replace

import pytest

from tests.support.fake_platform import cluster, guest
from tests.support.operating import plan_of
from tests.support.simulated import ct, vm
from tests.support.unattended import World, crowd
from trimtab.model.cause import Cause, Named
from trimtab.model.kinds.run import Prompt
from trimtab.simulation.faults import FailedMigration
from trimtab.text.say import say
from trimtab.text.voice import CONFIG_KEYS


@pytest.fixture
def world(tmp_path, caplog):
    caplog.set_level("INFO", "trimtab")
    with World(tmp_path, "a b", *crowd(count=2, gib=20)) as w:
        yield w


CYCLES = {
    "acting": {},
    "observing": {"daemon": {"observe_only": True}},
    "asking": {"daemon": {"ask_first": True}},
    "rate limit": {"daemon": {"moves_per_hour": 0}},
    "maintenance": {"nodes": {"maintenance": ["a"]}},
    "no master": {"daemon": {"master_only": True}},
}
LINES = {
    "acting": [
        "Started, and acting: workloads are moved without asking. A cycle runs every 1 min.",
        "Migrating guest-100 (100) from a to b. Memory is at 40% on a and 0% on b.",
        "Migrated guest-100 (100) from a to b in 11 s.",
        "1 migration made. Memory spread: 40.0 -> 0.0 points.",
    ],
    "observing": [
        (
            "Started, and observing only: nothing will be moved. A cycle runs every 1 min. To let it "
            "act, set daemon.observe_only: false."
        ),
        "Would migrate guest-100 (100) from a to b. Memory is at 40% on a and 0% on b.",
        "Observing only. Would make 1 migration. Memory spread: 40.0 -> 0.0 points.",
    ],
    "asking": [
        (
            "Started, and acting on approval: each plan waits for it, as daemon.ask_first is set. A cycle"
            " runs every 1 min."
        ),
        "Waiting for approval. Would make 1 migration. Memory spread: 40.0 -> 0.0 points. "
        "Approve or reject it on the daemon's page.",
        "Waiting for approval. Would make 1 migration. Memory spread: 40.0 -> 0.0 points.",
    ],
    "rate limit": [
        "Started, and acting: workloads are moved without asking. A cycle runs every 1 min.",
        (
            "Holding. The rate limit of 0 moves an hour is reached. Memory spread is 40 points (a 40%, b "
            "0%), above the tolerance of 10."
        ),
    ],
    "maintenance": [
        "Started, and acting: workloads are moved without asking. A cycle runs every 1 min.",
        "Migrating guest-100 (100) from a to b. a is in maintenance. nodes.maintenance lists it.",
        "Migrating guest-101 (101) from a to b. a is in maintenance. nodes.maintenance lists it.",
        "Migrated guest-100 (100) from a to b in 11 s.",
        "Migrated guest-101 (101) from a to b in 11 s.",
        (
            "a is empty, but may not go down. Without a the cluster would lose quorum: it needs 2 of 2 "
            "votes and would have 1. To accept that, add quorum to search.relax. 2 migrations made."
        ),
    ],
    "no master": [
        "Started, and acting: workloads are moved without asking. A cycle runs every 1 min.",
        (
            "Standing by. daemon.master_only is set, and the cluster has no HA master. Set up HA, or turn"
            " that off."
        ),
    ],
}


@pytest.mark.parametrize("name", CYCLES)
def test_the_log_of_a_first_cycle(world, caplog, name):
    one = world.start(**CYCLES[name])
    one.daemon.announce()
    one.tick()
    assert caplog.messages == LINES[name]


def test_a_migration_that_fails(world, caplog):
    for vmid in (100, 101):
        world.sim.inject(FailedMigration(vmid))
    world.start(daemon={"objective": "balance"}).tick()
    assert max(caplog.messages[-2:]) == (
        "The migration of guest-101 (101) from a to b failed: migration aborted: connection to the target "
        "was lost. guest-101 (101) now runs on a. "
        "Mend that cause before the next try, which a daemon makes after a backoff."
    )
    assert [one.message for one in caplog.records if one.fields["event"] == "verdict"][-1] == (
        "The migration of guest-100 (100) from a to b failed: migration aborted: connection to the "
        "target was lost. It is running on a. See the task's log on a. The migration of guest-101 (101) "
        "from a to b failed: migration aborted: connection to the target was lost. It is running on a. "
        "See the task's log on a. No migration completed."
    )


def test_a_container_that_the_daemon_may_not_restart(tmp_path):
    with World(tmp_path, "a b", ct(200, "a", name="dns"), vm(100, "a")) as w:
        verdict = say(w.start(nodes={"maintenance": ["a"]}).tick(), CONFIG_KEYS)
    assert verdict == (
        "dns (200) stays. It is on a, which is in maintenance. No plan can solve this. Migrating it "
        "would restart it. To let the daemon do that, set daemon.allow_downtime: true. Without a the "
        "cluster would lose quorum: it needs 2 of 2 votes and would have 1. To accept that, add "
        "quorum to search.relax. 1 migration made."
    )


def test_a_drain_and_its_end(world):
    one = world.start()
    live = one.open_cluster()
    plan = live.plan(replace(one.settings().goal(), drain=("a",), relax=("quorum",))).plan
    said = [say(live.drain(plan).verdict), say(live.undrain("a").verdict)]
    assert said == [
        "a is empty. 2 migrations made.",
        "The drain of a is ended. 2 of the 2 guests that left it can return.",
    ]


def test_a_drain_that_is_not_begun(world):
    one = world.start()
    live = one.open_cluster()
    verdict = say(live.drain(live.plan(replace(one.settings().goal(), drain=("a",))).plan).verdict)
    assert verdict == (
        "The drain was not begun. Without a the cluster would lose quorum: it needs 2 of 2 votes and "
        "would have 1. To accept that, pass --relax quorum. Nothing was changed."
    )


def test_a_stale_plan_and_a_stopped_run(rig):
    r = rig(cluster("ab", guest("x", "a"), guest("y", "a")), moves={"parallel": 1})
    stale = r.cluster.apply(plan_of("x:a>c"), replan=False)
    r.clock.at(5, r.stop.request)
    stopped = r.cluster.apply(plan_of("x:a>b y:a>b"))
    said = [say(stale.verdict), say(stopped.verdict)]
    assert said == [
        "The plan is stale at the move of x from a to c. There is no node c. No move was made.",
        (
            "Stopped on request. The move of x from a to b is still running: copying. No move completed. "
            "1 move was not started."
        ),
    ]


def test_the_question_before_a_drain_names_every_guest_that_it_shuts_down():
    guests = [Named(str(vmid)) for vmid in range(1, 8)]
    question = Cause(Prompt.ASK_TO_DRAIN, nodes=["a"], moves=1, workloads=guests, platform="proxmox")
    assert (
        say(question) == "Put a in maintenance and make 1 migration, then shut down 1, 2, 3, 4, 5, 6 and 7?"
    )

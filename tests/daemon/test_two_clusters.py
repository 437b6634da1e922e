"""Two clusters of one name, run with one state directory."""

import pytest

from tests.support.causes import has, logged
from tests.support.simulated import vm
from tests.support.unattended import OLD_LOGIN, OLD_USER
from trimtab.cluster.cluster import Cluster
from trimtab.cluster.lease import Lease
from trimtab.cluster.shared_note import SharedNote
from trimtab.daemon.pause import Pause
from trimtab.execution.errors import Busy, JournalError
from trimtab.model.errors import NotPermitted, Transient
from trimtab.model.goal import Goal
from trimtab.model.kinds.run import Leader
from trimtab.platforms.proxmox.storage.platform import StoragePlatform
from trimtab.simulation.faults import HttpError

NAMED = "proxmox/cluster/pve"
CERTIFICATES = "*/certificates/info"


@pytest.fixture
def sites(world):
    return [
        world("a b c", vm(100, "a"), OLD_USER, name="pve", authority=site).start(proxmox=OLD_LOGIN)
        for site in ("north", "south")
    ]


def key_of(site, **options):
    with (cluster := site.open_cluster(**options)).locked():
        return cluster.journal.cluster_id


def test_neither_inherits_the_drains_moves_roll_or_notes_of_the_other(sites):
    north, south = (site.open_cluster() for site in sites)
    assert north.drain(north.plan(Goal(drain=("a",))).plan).ok
    SharedNote(north.context, "noout").write("{}")
    assert (north.drained(["a"]), len(north.journal.since(0))) == (["a"], 1)
    assert (south.drained(["a"]), south.journal.since(0), south.plan().plan.moves) == ([], [], [])
    assert SharedNote(south.context, "noout").read() == ""
    assert south.state_file("roll.json") != north.state_file("roll.json")


def test_each_has_its_own_locks_and_its_own_daemon(sites):
    with sites[0].open_cluster().locked(), sites[1].open_cluster().locked():
        for site in sites:
            with pytest.raises(Busy):
                key_of(site)
    for site in sites:
        site.tick()
    assert [site.status.role for site in sites] == ["leading", "leading"]


def test_each_has_its_own_pause(sites):
    north, south = (site.daemon for site in sites)
    north.tick(), south.tick()
    north.pause.begin(0)
    assert not south.pause.holds
    south.pause.begin(0)
    north.pause.end()
    assert (north.pause.holds, south.pause.holds) == (False, True)


def test_resuming_one_does_not_end_for_the_other_a_pause_that_named_no_cluster(sites):
    north, south = (site.daemon for site in sites)
    north.pause.begin(0)  # before its cluster has answered, or under release 0.1.0
    north.tick(), south.tick()
    south.pause.end()
    assert (north.pause.holds, south.pause.holds) == (True, False)


def test_a_resume_before_the_cluster_has_answered_does_not_pass_for_done(sites):
    (north := sites[0].daemon).tick()
    north.pause.begin(0)
    with pytest.raises(JournalError, match="still paused"):
        Pause(north.settings.state_dir).end()


def test_a_lease_is_not_released_by_whoever_shares_only_the_directory(world):
    w = world("a b", vm(100, "a"))
    platform, clock = w.start().open_cluster().platform, w.sim.clock
    old, new = (Lease(platform, "daemon", clock, seat.__str__) for seat in ("here", "here@new"))
    old.inherit()
    assert new.hold(acting=True) is None
    old.release()
    assert old.rival()


def test_the_first_that_acts_keeps_what_is_under_the_name_and_the_second_is_told_once(sites):
    north, south = sites
    south.open_cluster().plan()
    assert not south.settings().state_dir.exists()
    told = []
    keys = [key_of(site, listener=told.append) for site in (north, south, south, north)]
    assert keys == [NAMED, keys[1], keys[1], NAMED] and keys[1] != NAMED
    assert [has(notice.text, Leader.NAME_TAKEN) for notice in told] == [True]


def test_a_daemon_says_it_too(sites, caplog):
    for site in sites:
        site.tick()
    assert has(logged(caplog.records), Leader.NAME_TAKEN)


def test_disks_go_with_their_cluster(sites):
    key_of(sites[0])
    keys = []
    for site in reversed(sites):
        platform = StoragePlatform(site.settings(), site.sim.clock, site.sim.transport)
        with (cluster := Cluster(platform, site.settings(), site.sim.clock)).locked():
            keys.append(cluster.journal.cluster_id == platform.cluster_id())
    assert keys == [False, True]


def test_a_cluster_keeps_its_state_through_another_host_and_renewed_certificates(sites):
    keys = [key_of(site) for site in sites]
    for site in sites:
        site.sections["proxmox"] = OLD_LOGIN | {"hosts": ["127.0.0.1:8007"]}
        site.sim.cluster.nodes["a"].online = False  # so that another node answers
        site.sim.clock.sleep(86400)
    assert [key_of(site) for site in sites] == keys


def test_a_cluster_that_cannot_tell_its_identity_is_not_taken_for_another(sites):
    north, south = sites
    key_of(north)
    north.sim.inject(HttpError(CERTIFICATES, status=403, times=1))
    assert key_of(north) == NAMED
    own = key_of(south)
    for status, error in ((403, NotPermitted), (503, Transient)):
        south.sim.inject(fault := HttpError(CERTIFICATES, status=status))
        with pytest.raises(error):
            key_of(south)
        fault.times = 0
    assert key_of(south) == own


def test_a_daemon_still_gives_way_to_a_command_after_the_root_ca_was_replaced(world):
    w = world("a b", vm(100, "a"))
    (one := w.start()).tick()
    w.cluster.authority = "new"
    with one.open_cluster().leased():
        assert has(one.tick(), Leader.COMMAND_ACTS)


@pytest.mark.parametrize("content", ["", '{"format": "trimtab-identities/2", "identities": []}'])
def test_a_list_that_cannot_be_read_is_named_and_nothing_is_guessed(sites, content):
    key_of(sites[0])
    (file,) = sites[0].settings().state_dir.glob("*-identities.json")
    file.write_text(content)
    with pytest.raises(JournalError, match=file.name):
        key_of(sites[1])

"""Opens what each release has written, on a copy. A later release may add to it, and must lose nothing.

In a folder, `history.json` and `decisions.json` are what that release printed for its `state`, and
`settings.json` is what it made of `trimtab.yaml`. From 0.2.0 on, there is also what it kept elsewhere:
the comments of its pools, its annotations, and its files beside Prometheus's and Terraform's.
"""

import base64
import json
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

from tests.support.command import trimtab_in_process
from tests.support.simulated import Simulated, VirtualClock, cluster_of
from trimtab.app.config import load_config
from trimtab.autoscaling.decision_journal import DecisionJournal
from trimtab.autoscaling.group_pauses import GroupPauses
from trimtab.autoscaling.machines import MachineRegistry
from trimtab.autoscaling.pending_pods import stored_orders
from trimtab.autoscaling.policy import state
from trimtab.autoscaling.resizing.removals import stored_removals
from trimtab.autoscaling.runtime import policy_in
from trimtab.autoscaling.shared_pauses import SharedPauses
from trimtab.autoscaling.store import ScalingStore
from trimtab.autoscaling.unreachable_nodes import stored_deletions
from trimtab.cluster import noout
from trimtab.cluster.cluster import Cluster
from trimtab.cluster.emptied_nodes import EmptiedNodes
from trimtab.cluster.lease import CLAIM
from trimtab.cluster.reservations import Reservations
from trimtab.config.settings import Settings
from trimtab.daemon.pause import Pause
from trimtab.execution.journal import JournalFile
from trimtab.model.documents import parse_plan, parse_snapshot
from trimtab.model.errors import InputError
from trimtab.platforms.atomic import write_atomically
from trimtab.platforms.kubernetes.eviction.replacement import TRAIL
from trimtab.platforms.kubernetes.steering.admission import WebhookOrders
from trimtab.platforms.prometheus.files import PrometheusFiles
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.platforms.proxmox.workers.records import WorkerRecords
from trimtab.platforms.terraform.folders import LocalFolder
from trimtab.platforms.terraform.orchestrator import Terraform
from trimtab.simulation.cluster import Pool
from trimtab.text.json import to_json
from trimtab.workflows.problems.reading import ProblemNote, note_text
from trimtab.workflows.roll.progress import roll_status
from trimtab.workflows.roll.state import RollStore, digest

RELEASES = Path(__file__).parent / "releases"
NAMES = sorted(one.name for one in RELEASES.iterdir() if one.is_dir())
FORMAT = re.compile(rb"trimtab-[a-z-]+/[0-9]+")
# Printed for scripts, and never read again.
ONLY_PRINTED = {
    f"trimtab-{name}/1".encode()
    for name in ("cleanup", "doctor", "event", "log", "report", "roll", "what-if")
}

after_the_first = pytest.mark.parametrize("folder", NAMES[1:], indirect=True)


@pytest.fixture(params=NAMES)
def folder(request, tmp_path):
    return shutil.copytree(RELEASES / request.param, tmp_path / request.param)


@pytest.fixture
def settings(folder):
    return load_config(folder / "trimtab.yaml").settings


@pytest.fixture
def cluster(folder, settings):
    """On the cluster that the state is of, with the pools that the release left there."""
    pools = written(path) if (path := folder / "proxmox-pools.json").exists() else {}
    sim = Simulated(cluster_of("a b c", *(Pool(*one) for one in pools.items())))
    login = {"hosts": ["127.0.0.1"], "user": "root@pam", "password": "demo"}
    alone = Settings(proxmox=login, state_dir=settings.state_dir)
    return Cluster(ProxmoxPlatform(alone, sim.clock, sim.transport), alone, sim.clock)


def written(path):
    return json.loads(path.read_bytes())


def lost(old, new, path=""):
    """The places where `new` does not say what `old` says. A format may have a higher version."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = old.keys() - {"format"}
        return [place for key in keys for place in lost(old[key], new.get(key, ...), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for at, one in enumerate(old) for place in lost(one, new[at], f"{path}[{at}]")]
    return [] if old == new else [f"{path}: {old!r} became {new!r}"]


def fields(value):
    """Unlike `to_json`, with those that are None."""
    return TypeAdapter(type(value)).dump_python(value, mode="json")


def rows(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def printed(folder, *command):
    return json.loads(trimtab_in_process(*command, "--json", "-c", folder / "trimtab.yaml").stdout)


def formats_in(paths):
    return {found for path in paths if path.is_file() for found in FORMAT.findall(path.read_bytes())}


def test_every_format_that_is_stored_has_a_sample():
    known = formats_in((RELEASES.parents[1] / "src").rglob("*.py"))
    assert known - formats_in(RELEASES.rglob("*")) == ONLY_PRINTED


@pytest.mark.parametrize("store", [JournalFile, DecisionJournal, ScalingStore])
def test_every_database_has_a_sample_of_its_present_version(store, tmp_path):
    store(Settings(state_dir=tmp_path) if store is ScalingStore else tmp_path).prepare()
    [new] = tmp_path.glob("*.sqlite")
    sample = shutil.copy(RELEASES / NAMES[-1] / "state" / new.name, tmp_path / "sample")
    assert rows(sample, "PRAGMA user_version") == rows(new, "PRAGMA user_version") != [(0,)]


def test_the_config_has_a_sample_of_its_present_version():
    assert written(RELEASES / NAMES[-1] / "settings.json")["version"] == Settings().version


def test_the_config_means_what_it_meant(folder):
    config = load_config(folder / "trimtab.yaml")
    now = config.settings.model_dump_json().replace(f"{folder}/", "")
    then = written(folder / "settings.json")
    if then.pop("version") == 1:
        daemon = then["daemon"]
        daemon["objective"] = {86400: "contention"}[daemon.pop("calm")]
        daemon["overload"], daemon["use_history"] = daemon.pop("hot"), daemon.pop("forecast") > 0
    assert (config.notes, lost(then, json.loads(now))) == ((), [])


def test_the_snapshot_is_read_whole_and_can_be_planned(folder):
    path = folder / "snapshot.json"
    assert lost(written(path), to_json(parse_snapshot(path.read_bytes()))) == []
    inferred = {rule.inferred for rule in parse_snapshot(path.read_bytes()).inner.rules}
    assert inferred == ({"replicas"} if folder.name == "0.1.0" else {"replicas", "owner"})
    assert "inner" in json.loads(trimtab_in_process("plan", "--snapshot", path, "--json").stdout)


@pytest.mark.parametrize("name", ["plan-drain.json", "plan-consolidate.json"])
def test_a_plan_is_read_whole(folder, name):
    assert lost(written(folder / name), to_json(parse_plan((folder / name).read_bytes()))) == []


def test_the_history_is_the_same_before_and_after_the_stores_are_brought_up_to_date(folder):
    for _ in range(2):
        assert lost(written(folder / "history.json"), printed(folder, "history")) == []
        assert lost(written(folder / "decisions.json"), printed(folder, "policy", "history", "--all")) == []
        JournalFile(folder / "state").prepare()
        DecisionJournal(folder / "state").prepare()


def test_undrain_would_find_all_that_the_drain_did(cluster):
    with cluster.locked():
        journal = cluster.journal
        assert (journal.drains()["a"], journal.within("a").drains()) == ("cluster", {"gpu": "cluster"})
        assert [(move.source, move.workload) for move in journal.shutdowns()] == [("a", "100")]
        assert {"103", "105"} <= set(journal.taken_off("a"))


def test_the_roll_would_resume_with_the_same_command(folder, cluster):
    [path] = (folder / "state").glob("*-roll.json")
    saved, record = written(path), RollStore(cluster.state_file("roll.json"), write_atomically).load()
    assert lost(saved, fields(record)) == []
    assert (record.command, record.under_way) == (digest(["./upgrade"]), ("a",))


def test_scaling_goes_on_where_it_was(folder, settings):
    query = "SELECT shelf, document FROM kept"
    saved = {shelf: json.loads(text) for shelf, text in rows(folder / "state/scaling.sqlite", query)}
    store = ScalingStore(settings)
    store.prepare()
    for group in saved["state"]["groups"].values() if folder.name == "0.1.0" else ():
        # A forecast's account of the instance time that it could still spend, which decides nothing now.
        # The group's own count and its wait to shrink are beside it, and are compared.
        del group["savings"]
    for text in (settings.scaling.policies[0].read_bytes(), base64.b64decode(store.all("posted")["run"])):
        policy = policy_in(text, "the policy", settings)
        # Under another identity the policy would start afresh, without a word.
        restored = state.restored(policy, store.all("state")[policy.stack])
        assert lost(saved["state"], state.stored(restored)) == []
    [removal] = stored_removals(store)["worker"]
    assert lost(saved["removal"], asdict(removal)) == []


def test_a_removal_of_a_later_release_is_refused(tmp_path):
    store = ScalingStore(Settings(state_dir=tmp_path))
    store.prepare()
    later = {"format": "trimtab-scale-in/2", "orchestrator": "occopus", "machine": "b", "node": "b"}
    store.put("removal", "worker/b", later)
    with pytest.raises(InputError, match="format"):
        stored_removals(store)


@after_the_first
def test_machines_orders_and_deletions_are_remembered(settings):
    store = ScalingStore(settings)
    assert lost(store.all("machines")["worker"], fields(MachineRegistry(store, "worker").read())) == []
    assert lost(store.all("orders")["pods"]["pods"], fields(stored_orders(store))) == []
    assert len(stored_deletions(store)) == 3


@after_the_first
def test_the_records_in_pools_are_read_whole(folder, cluster):
    def kept(prefix):
        pools = written(folder / "proxmox-pools.json")
        [text] = (text for name, text in pools.items() if name.startswith(f"trimtab/{prefix}"))
        return json.loads(text)

    context, platform = cluster.context, cluster.platform
    [power] = platform.power_records().values()
    [worker] = WorkerRecords(platform._pools).of("worker")
    read = {
        "power-": to_json(power),
        "vm-": fields(worker),
        "lease-daemon": to_json(CLAIM.validate_json(platform.read_lease("daemon")[1])),
        "lease-room": {"reservations": to_json(Reservations(context).current())},
        "lease-emptied": {"nodes": EmptiedNodes(context).recent()},
        "lease-problems": json.loads(note_text(ProblemNote(context).read())),
    }
    assert [place for name, now in read.items() for place in lost(kept(name), now, name)] == []
    # The process that held it is gone.
    assert lost(kept("lease-roll") | {"state": "killed", "ends_at": None}, fields(roll_status(context))) == []
    assert noout.may_be_ours(context)
    assert cluster.observe().node_by_name["a"].state == "maintenance"


@after_the_first
def test_the_annotations_on_leases_are_read_whole(folder):
    annotations = written(folder / "kubernetes-annotations.json")
    command, steering = (
        annotations[f"Lease/trimtab-{name}"]["trimtab/claim"] for name in ("command", "steering")
    )
    orders = WebhookOrders(SimpleNamespace(read=lambda _: ("1", steering)), lambda: 0)
    assert lost(json.loads(steering), to_json(orders.read())) == []
    assert lost(json.loads(command), to_json(CLAIM.validate_json(command))) == []


def test_an_eviction_could_be_followed_by_its_handle(folder):
    [(handle,)] = rows(
        folder / "state/journal.sqlite", "SELECT handle FROM moves WHERE platform = 'kubernetes'"
    )
    assert lost(json.loads(handle), fields(TRAIL.validate_json(handle))) == []


@after_the_first
def test_the_bundle_gives_the_hosts_of_the_snapshot(folder):
    replayed = json.loads(trimtab_in_process("status", "--snapshot", folder / "bundle.json", "--json").stdout)
    assert [one["name"] for one in replayed["nodes"]] == ["a", "b", "c"]


@after_the_first
def test_the_changes_to_the_files_of_prometheus_can_be_undone(folder, settings):
    original = (folder / "prometheus.yml.orig").read_text()
    assert PrometheusFiles(settings.scaling.prometheus, SimpleNamespace(reload=lambda: None)).restore()
    assert ((folder / "prometheus.yml").read_text(), list((folder / "rules").iterdir())) == (original, [])


@after_the_first
def test_the_machines_of_an_unfinished_terraform_run_are_known(folder, settings):
    section = settings.scaling.terraform.model_copy(update={"directory": folder / "terraform"})
    [note] = section.directory.iterdir()
    assert Terraform(section, LocalFolder(section))._unfinished() == written(note)["groups"]


@after_the_first
def test_the_pause_of_a_group_holds_until_its_end(settings):
    clock = VirtualClock()
    pauses = GroupPauses(settings.state_dir, clock)
    assert pauses.all() == [("shop", "services/web")]
    clock.sleep(3600)
    assert pauses.all() == []


@after_the_first
def test_the_pause_of_a_group_in_the_cluster_holds(folder, tmp_path):
    text = written(folder / "kubernetes-annotations.json")["Lease/trimtab-groups"]["trimtab/claim"]
    platform = SimpleNamespace(
        read_lease=lambda _: ("1", text), swap_lease=pytest.fail, drop_lease=pytest.fail
    )
    shared = SharedPauses(tmp_path, VirtualClock(), connect=None)
    shared.follow(platform, map(tuple, json.loads(text)["groups"]))
    assert shared.pauses.all() == [("shop", "nodes/worker")]


def test_the_pause_holds(settings):
    assert Pause(settings.state_dir).since is not None


@pytest.mark.parametrize("authority", ["simulated", "another"])
def test_the_state_stays_with_its_cluster_once_that_has_been_acted_on(cluster, authority):
    with cluster.locked():
        sim = Simulated(cluster_of("a b c", authority=authority))
    later = Cluster(ProxmoxPlatform(cluster.settings, sim.clock, sim.transport), cluster.settings, sim.clock)
    assert cluster.journal.since(0) and bool(later.journal.since(0)) == (authority == "simulated")

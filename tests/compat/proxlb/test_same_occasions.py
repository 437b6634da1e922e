"""The drop-in acts where ProxLB 2.3.0, run against the simulator, does. Its advice names ProxLB's keys."""

import pytest

from tests.compat.proxlb.files import YAML_LOGIN
from tests.compat.proxlb.rig import many
from tests.support.command import trimtab_in_process
from tests.support.simulated import ct, vm
from trimtab.simulation.cluster import GIB

USUAL = {
    "enforce_affinity": False,
    "enforce_pinning": False,
    "memory_threshold": 75,
    "cpu_threshold": 75,
    "parallel": False,
    "parallel_jobs": 1,
    "with_local_disks": True,
    "balance_larger_guests_first": False,
    "max_job_validation": 1800,
    "balanciness": 5,
}
LEVEL = (vm(101, "a", 10), vm(102, "b", 10), vm(103, "c", 9))


def test_the_usual_file_repairs_a_rule_and_gives_no_warning(site):
    pair = site(*many(100, 2, "a", 5, tags=["plb_anti_affinity_dc"]), vm(102, "b", 10), vm(103, "c", 9))
    assert pair.yaml(**USUAL).moves()
    assert pair.sim.cluster.guests[100].node != pair.sim.cluster.guests[101].node
    assert "balancing." not in "".join(line for line in pair.log.splitlines() if "WARNING" in line)


def test_the_threshold_holds_nothing_back(site):
    assert len(site(*many(100, 3, "a", 20)).yaml(**USUAL).moves()) == 2


@pytest.mark.slow
def test_a_node_above_the_threshold_is_relieved_within_the_balanciness_and_only_once(site):
    high = site(vm(100, "a", 74), vm(101, "a", 4), vm(102, "b", 70), vm(103, "c", 70))
    assert high.yaml().moves() == high.yaml(memory_threshold=60).moves() == []
    assert [vmid for vmid, *_ in high.yaml(memory_threshold=75).moves()] == [101]
    assert len(high.moves()) == 1


@pytest.mark.slow
def test_without_enforce_pinning_a_pin_is_repaired_only_while_balancing(site):
    stray = vm(100, "a", 2, tags=["plb_pin_b"])
    assert site(stray, *LEVEL).moves() == []
    assert (100, "a", "b") in site(stray, *LEVEL, vm(104, "a", 30)).moves()


@pytest.mark.slow
def test_overprovisioning_lets_balancing_overcommit(site):
    idle = site(*many(100, 2, "a", 30), vm(200, "b", 1, memory=90 * GIB, tags=["plb_ignore"]), nodes="a b")
    assert len(idle.yaml(cluster={"overprovisioning": True}).moves()) == 1


def test_other_keys_that_let_proxlb_act(read):
    assert read(YAML_LOGIN + "balancing: {with_local_disks: true}").settings.moves.large_disk is None
    assert read(YAML_LOGIN + "service: {schedule: 1}").settings.guests.move_vms == "always"
    assert read(YAML_LOGIN + "solver: {enable: true, mode: active}").settings.balance.repair_pins


def test_a_converted_file_means_the_same(site, read, tmp_path):
    usual = site().yaml(cluster={"overprovisioning": True}, pools={"db": {"type": "affinity"}}, **USUAL)
    trimtab_in_process("config", "convert", "-c", usual.config, "-o", tmp_path / "new.yaml")
    assert read((tmp_path / "new.yaml").read_text()).settings == read(usual.config.read_text()).settings


@pytest.mark.parametrize(
    ("form", "keys"),
    [
        (
            "yaml",
            ["add ct to balancing.balance_types", "balancing.ignore_guests", "proxmox_cluster.ignore_nodes"],
        ),
        ("ini", ["type: all", "[vm_balancing] ignore_vms", "[vm_balancing] ignore_nodes"]),
    ],
)
def test_advice_names_the_keys_of_the_users_file(site, form, keys):
    stuck = site(ct(200, "a"), vm(100, "a", name="db"))
    if form == "yaml":
        stuck.yaml(cluster={"ignore_nodes": ["zz"]}, ignore_guests=["db"])
    else:
        stuck.ini("ignore_vms: db\nignore_nodes: zz")
    plan = stuck.run("--drain", "a", command="plan", expect=1)
    for said in (stuck.run("-m", "a").stdout, plan.stdout + plan.stderr):
        assert [key for key in keys if key not in said] == []
        assert [
            key for key in ("guests.move", "guests.ignore", "nodes.ignore", "nodes.maint") if key in said
        ] == []

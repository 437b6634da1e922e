"""Where a VM's CPU model lets it go."""

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.planning import make_plan
from tests.support.simulated import ct, vm
from trimtab.model.goal import Goal
from trimtab.planning.failover.check import check_failover
from trimtab.simulation.cluster import Node

BROADWELL = "sse4_2 popcnt aes pcid avx avx2 fma bmi2 adx rdseed smap ibrs cat_l3 invpcid_single pti"
ICELAKE = (
    "sse4_2 popcnt aes pcid avx avx2 fma bmi2 adx rdseed smap ibrs pdpe1gb md_clear clwb pku avx512f "
    "avx512bw avx512_vnni avx512_vbmi2 gfni sha_ni hwp"
)
SAPPHIRE = ICELAKE.removesuffix("hwp") + "amx_tile avx512_fp16 serialize hle rtm"
FLAGS = {"a": ICELAKE, "b": BROADWELL, "c": SAPPHIRE}


def rig_of(*guests, flags=FLAGS):
    return Rig(
        *(Node(name, cpu_vendor="GenuineIntel", cpu_flags=one) for name, one in flags.items()), *guests
    )


@pytest.mark.parametrize(
    ("node", "config", "allowed"),
    [
        ("a", {"cpu": "Icelake-Server"}, "ac"),
        ("a", {"cpu": "Icelake-Client-noTSX"}, "ac"),
        ("a", {"cpu": "cputype=Cascadelake-Server-v5"}, "ac"),
        ("a", {"cpu": "Broadwell-noTSX-IBRS"}, "abc"),
        ("a", {"cpu": "Broadwell"}, "abc"),  # it runs where Linux shows no TSX
        ("c", {"cpu": "Broadwell"}, "c"),
        ("c", {"cpu": "Icelake-Server-v6"}, "ac"),
        ("c", {"cpu": "Icelake-Server-v7"}, "c"),
        ("c", {"cpu": "SapphireRapids-v2"}, "c"),
        ("a", {"cpu": "kvm64,flags=+pcid;+spec-ctrl"}, "abc"),
        ("a", {"cpu": "flags=+pdpe1gb"}, "ac"),
        ("a", {"cpu": "x86-64-v2-AES,flags=+md-clear;+hv-tlbflush"}, "ac"),
        ("a", {"cpu": "x86-64-v4"}, "ac"),
        ("a", {"cpu": "custom-ours"}, "ac"),
        ("a", {"cpu": "NextLake-v9"}, "ac"),
        ("a", {"cpu": "kvm64", "args": "-cpu host,+vmx"}, "ac"),
        ("a", {"cpu": "Icelake-Server", "kvm": 0}, "abc"),
        ("b", {"cpu": "host"}, "abc"),  # what newer ones lack is no feature of a guest's CPU
    ],
)
def test_a_running_vm_goes_only_where_its_model_runs(node, config, allowed):
    assert "".join(rig_of(vm(100, node, config=config)).guest(100).allowed_nodes or "abc") == allowed


def test_a_flag_that_is_switched_off_is_not_needed():
    flags = FLAGS | {"b": ICELAKE.replace("pcid", "")}
    rig = rig_of(
        vm(100, "a", config={"cpu": "host,flags=-pcid"}), vm(101, "a", config={"cpu": "host"}), flags=flags
    )
    assert [one.allowed_nodes for one in rig.platform.observe().workloads] == [None, ("a", "c")]


def test_the_simulated_vm_fails_where_the_plan_does_not_send_it():
    rig = rig_of(*(vm(100 + index, "a", 20, config={"cpu": "Icelake-Server"}) for index in range(4)))
    assert set(make_plan(rig.platform.observe(), Goal()).destinations.values()) == {"c"}
    assert [rig.carry_out(100, node).state for node in "bc"] == ["failed", "arrived"]


def test_only_a_guess_can_be_relaxed():
    rig = rig_of(vm(100, "a", config={"cpu": "Icelake-Server"}), vm(101, "a", config={"cpu": "custom-ours"}))
    assert [[pin.name for pin in one.pins] for one in rig.platform.observe().workloads] == [
        [""],
        ["cpu-type"],
    ]


def test_failover_counts_on_no_node_where_it_could_not_start():
    rig = rig_of(vm(100, "c", config={"cpu": "SapphireRapids"}))
    assert check_failover(rig.platform.observe(), 1).answers["c"] == "no"


@pytest.mark.parametrize(("drained", "target"), [(("a",), "c"), (("a", "c"), "b")])
def test_a_stopped_vm_goes_where_it_could_start_but_blocks_no_drain(drained, target):
    rig = rig_of(vm(100, "a", running=False, config={"cpu": "Icelake-Server"}))
    assert make_plan(rig.platform.observe(), Goal(drain=drained)).destinations == {"100": target}


def test_what_takes_any_cpu_when_it_starts_has_no_pin():
    rig = rig_of(vm(100, "a", running=False, config={"cpu": "host"}), ct(200, "a"))
    assert [one.pins for one in rig.platform.observe().workloads] == [(), ()]

"""What trimtab reads in Terraform's files, for cases that need a provider or no program at all."""

import pytest

from trimtab.model.errors import Refused
from trimtab.model.scaling import Member, NodeGroup
from trimtab.platforms.terraform.plans import judge_plan, machines_in
from trimtab.platforms.terraform.variable_files import names_set_in

VM = {"mode": "managed", "type": "proxmox_virtual_environment_vm", "name": "worker"}


def test_only_what_is_set_at_the_top_of_a_file_is_a_variable():
    text = b"""# a = 1
    sizes = { b = "}", url = "http://x"
      c = [1] }
    /* d = 1
    */ script = <<-EOT
    e = {
    EOT
    my-group=[] // f = 1
    """
    assert names_set_in("x.auto.tfvars", text) == {"sizes", "script", "my-group"}
    assert names_set_in("x.auto.tfvars.json", b"[") == set()


@pytest.mark.parametrize(
    "node",
    [
        Member("other", "192.0.2.7"),
        Member("other", uuid="0a1b-2c"),
        Member("other", aliases=("proxmox://lab/107",)),
        Member("k3s-1.example.net"),
    ],
)
def test_a_node_is_found_by_any_of_its_machines_names(node):
    attributes = {"id": "107", "name": "K3s-1", "smbios": [{"uuid": "0A1B-2C"}]}
    attributes["ipv4_addresses"] = [["127.0.0.1"], ["192.0.2.7"]]
    state = {"resources": [VM | {"instances": [{"index_key": "1", "attributes": attributes}]}]}
    pool = NodeGroup(machines_in(state, "worker"), 1)
    assert [one.id for one in pool.machines_like(node)] == ["1"]
    assert pool.machines_like(Member("107.0.2.1", "192.0.2.1")) == []


@pytest.mark.parametrize(("order", "found"), [(["1", "10", "2"], ["2"]), (["1", "2", "10"], [])])
def test_the_order_of_an_output_is_checked_against_the_resources_that_hold_its_values(order, found):
    machines = [{"index_key": key, "attributes": {}} for key in order]
    cards = [{"index_key": key, "attributes": {"address": f"192.0.2.{key}"}} for key in order]
    state = {
        "resources": [VM | {"instances": machines}, VM | {"name": "card", "instances": cards}],
        "outputs": {"worker": {"value": {"private_ips": [f"192.0.2.{key}" for key in order]}}},
    }
    like = NodeGroup(machines_in(state, "worker"), 3).machines_like(Member("some-host", "192.0.2.2"))
    assert [one.id for one in like] == found


def test_a_machine_that_was_destroyed_by_hand_can_be_dropped():
    address = 'proxmox_virtual_environment_vm.worker["2"]'
    plan = {"configuration": {"root_module": {"resources": [{"address": address.partition("[")[0]}]}}}
    with pytest.raises(Refused, match="would not delete"):
        judge_plan(plan, "worker", [], ["2"], {}, ())
    plan["resource_drift"] = [VM | {"address": address, "index": "2", "change": {"actions": ["delete"]}}]
    assert judge_plan(plan, "worker", [], ["2"], {}, ()).needed == [address]

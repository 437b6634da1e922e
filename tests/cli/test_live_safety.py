from tests.support.causes import kinds, remedies
from tests.support.simulated import vm
from trimtab.simulation.cluster import GIB


def test_drain_names_the_flag_that_lifts_each_refusal(serve):
    site = serve(vm(100, "a", gib=30), vm(101, "b", gib=67), vm(102, "c", gib=67))
    assert "--fill" in site.run("plan", "--drain", "a", expect=1).stdout
    assert site.json("drain", "a", "--fill", 98, "--yes")["ok"]
    made = len(site.changes)
    refused = site.json("drain", "b", "--yes", expect=1)
    assert (kinds(refused["causes"]), remedies(refused["causes"])) == (
        ["quorum"],
        [("search.relax", "quorum")],
    )
    assert "--relax quorum" in refused["verdict"]
    assert len(site.changes) == made


def test_a_plan_shows_the_bytes_that_it_copies(serve):
    site = serve(vm(100, "a", config={"scsi0": "local-lvm:vm-100-disk-0,size=400G"}))
    assert "copies 400 GiB of local disk" in site.run("plan", "--drain", "a").stdout
    assert site.json("plan", "--drain", "a")["waves"][0][0]["copied_bytes"] == 400 * GIB

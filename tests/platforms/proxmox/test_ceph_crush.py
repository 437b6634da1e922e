"""How many copies of a placement group a rule may put on one node."""

import pytest

from trimtab.platforms.proxmox.ceph_crush import Osd, pools_in

# Node a has two SSDs and three disks, in two CRUSH hosts. b has one disk, and c one that is out.
PLACES = [("a", "a-ssd", "ssd")] * 2 + [("a", "a", "hdd")] * 3 + [("b", "b", "hdd"), ("c", "c", "hdd")]
OSDS = [
    Osd(
        id=str(number),
        up=True,
        out=node == "c",
        device_class=device_class,
        buckets={"root": "default", "rack": "r1", "host": host, "osd": f"osd.{number}"},
    )
    for number, (node, host, device_class) in enumerate(PLACES)
]


@pytest.mark.parametrize(
    ("steps", "copies"),
    [
        ("take default class hdd;chooseleaf firstn 0 type host;emit", {"a": 1, "b": 1}),
        ("take default;chooseleaf firstn 0 type host;emit", {"a": 2, "b": 1}),
        ("take default;chooseleaf firstn 0 type rack;emit", {"a": 1, "b": 1}),
        ("take default class ssd;choose firstn 0 type osd;emit", {"a": 2}),
        ("take default;choose firstn 0 type osd;emit", {"a": 4, "b": 1}),
        ("take other;chooseleaf firstn 0 type host;emit", {}),
        (
            "set_choose_tries 100;take default class hdd;"
            "choose indep 2 type host;chooseleaf indep 2 type osd;emit",
            {"a": 2, "b": 1},
        ),
        ("take default class hdd;choosemsr 2 type host;choosemsr 2 type osd;emit", {"a": 2, "b": 1}),
        (
            "take default class ssd;chooseleaf firstn 1 type host;emit;"
            "take default class hdd;chooseleaf firstn -1 type host;emit",
            {"a": 2, "b": 1},
        ),
        ("of a later release", {"a": 4, "b": 1}),
    ],
)
def test_the_most_copies_on_a_node(steps, copies):
    rule = "".join(f"\tstep {step}\n" for step in steps.split(";"))
    crush_map = (
        f"root default {{\n\tid -1\n}}\n\n# rules\nrule mine {{\n\tid 7\n\ttype replicated\n{rule}}}\n"
    )
    row = {"pool_name": "vms", "size": 4, "min_size": 2, "crush_rule": "7"}
    [pool] = pools_in(
        [row], crush_map, OSDS, {osd.id: place[0] for osd, place in zip(OSDS, PLACES, strict=True)}
    )
    assert pool.copies == copies

"""The copies that a rule may put on a node, beside where Ceph's own crushtool puts them."""

import json
import re
import subprocess
from collections import Counter

import pytest

from tests.ceph.bed import require_ceph
from trimtab.platforms.proxmox.ceph_crush import Osd, pools_in

pytestmark = pytest.mark.ceph

SIZE, NODES, EACH = 4, 6, 4  # OSDs on a node, of which every other is an SSD
RULES = [
    "take default;chooseleaf firstn 0 type host;emit",
    "take default class ssd;choose firstn 0 type osd;emit",
    "take default;choose firstn 2 type rack;chooseleaf firstn 2 type host;emit",
    "take default;choose indep 2 type host;choose indep 2 type osd;emit",
    "take r0;choose firstn 0 type osd;emit",
    "take r0 class ssd;chooseleaf firstn 1 type host;emit;"
    "take r0 class hdd;chooseleaf firstn -1 type host;emit",
]
OSDS = [
    Osd(
        id=str(number),
        up=True,
        out=False,
        device_class=("ssd", "hdd")[number % 2],
        buckets={"root": "default", "rack": f"r{node % 2}", "host": f"n{node}", "osd": f"osd.{number}"},
    )
    for number in range(NODES * EACH)
    for node in [number // EACH]
]


def crush_map(rule):
    lines = [f"device {osd.id} osd.{osd.id} class {osd.device_class}" for osd in OSDS]
    lines += ["type 0 osd", "type 1 host", "type 2 rack", "type 3 root"]
    for inner, kind in (("osd", "host"), ("host", "rack"), ("rack", "root")):
        for name in sorted({osd.buckets[kind] for osd in OSDS}):
            items = sorted({osd.buckets[inner] for osd in OSDS if osd.buckets[kind] == name})
            lines += [f"{kind} {name} {{ alg straw2 hash 0", *(f"item {item}" for item in items), "}"]
    steps = (f"step {step}" for step in rule.split(";"))
    return "\n".join([*lines, "rule mine { id 3 type replicated min_size 1 max_size 10", *steps, "}", ""])


@pytest.mark.parametrize("rule", RULES)
def test_the_most_copies_on_each_node_are_those_that_crush_comes_to(rule, tmp_path):
    def crushtool(arguments):
        return subprocess.check_output(["crushtool", *arguments.split()], cwd=tmp_path, text=True, timeout=60)

    require_ceph()
    (tmp_path / "text").write_text(crush_map(rule))
    crushtool("-c text -o map")
    node_of, most = {osd.id: osd.buckets["host"] for osd in OSDS}, Counter()
    mappings = crushtool(f"-i map --test --rule 3 --num-rep {SIZE} --max-x 20000 --show-mappings")
    for group in re.findall(r"\[[\d,]+\]", mappings):
        most |= Counter(filter(None, (node_of.get(str(osd)) for osd in json.loads(group))))
    row = {"pool_name": "vms", "size": SIZE, "min_size": 2, "crush_rule": 3}
    assert pools_in([row], crushtool("-d map"), OSDS, node_of)[0].copies == most

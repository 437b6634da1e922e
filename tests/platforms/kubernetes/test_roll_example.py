"""The example script with real apt, in a roll of a real control plane."""

import shlex

from tests.platforms.kubernetes.test_rolling import rebooting
from tests.support.apt_nodes import EXAMPLES, AptNodes, needs_apt
from tests.support.command import trimtab_in_process

SCRIPT = EXAMPLES / "apt-kubernetes"


@needs_apt
def test_each_node_gets_what_it_needs(bed, rig):
    bed.nodes("a", "b", "c")
    bed.deployment("web", on="ab")
    rig.configure(moving={"metrics_timeout": 0})
    bed.kubelet.boot(*"abc")
    nodes = AptNodes(rig.folder)
    a, b, _ = map(nodes.add, "abc")
    for node, package in ((a, "linux-image-amd64"), (b, "tool")):
        node.install(package)
        node.offer(package)
    flags = ("--yes", "--settle", 0, "--timeout", 60, "--check", shlex.join([str(SCRIPT), "check"]))
    with rebooting(rig) as reboots:
        result = trimtab_in_process("roll", "-c", rig.config, *flags, "--", SCRIPT, "upgrade", env=nodes.env)
    assert "2 nodes done" in result.stdout
    assert (a.has("linux-image-amd64"), b.has("tool")) == (2, 2)
    assert [(each.node, each.pods, each.cordoned) for each in reboots] == [("a", [], ["a"])]
    assert rig.cordoned() == rig.marks() == []

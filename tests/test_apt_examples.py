"""The scripts for `roll` in examples/, on real apt and dpkg."""

import socket

import pytest

from tests.support.apt_nodes import KERNEL, AptNodes, needs_apt

pytestmark = [pytest.mark.slow, needs_apt]
NOTHING = 199
NEW_KERNEL = "boot/vmlinuz-6.8.12-10-pve"


@pytest.fixture
def nodes(tmp_path):
    return AptNodes(tmp_path)


def codes(nodes, *modes, script="apt-proxmox"):
    return [nodes.run(script, mode, "a").returncode for mode in modes]


def test_an_upgrade_keeps_changed_config_files_and_needs_no_restart(nodes):
    node = nodes.add("a")
    node.install("tool", files=["etc/changed", "etc/stock"])
    (node.root / "etc/changed").write_text("mine")
    node.offer("tool", files=["etc/changed", "etc/stock"], fields="Depends: new-library\n")
    node.offer("new-library")
    assert (codes(nodes, "check"), node.has("tool")) == ([0], 1)
    assert (codes(nodes, "upgrade", "check"), node.has("tool")) == ([NOTHING, NOTHING], 2)
    assert [(node.root / "etc" / name).read_text() for name in ("changed", "stock")] == [
        "mine",
        "version 2\n",
    ]


def test_a_kernel_that_is_installed_and_does_not_run_needs_a_restart_unless_another_is_pinned(nodes):
    node = nodes.add("a")
    (node.root / NEW_KERNEL).touch()
    assert codes(nodes, "check", "upgrade") == [0, 0]
    (node.root / "etc/kernel/proxmox-boot-pin").write_text(f"{KERNEL}\n")
    assert codes(nodes, "check") == [NOTHING]


def test_a_library_that_everything_uses_needs_a_restart_until_there_was_one(nodes):
    node = nodes.add("a")
    node.install("libc6")
    node.offer("libc6")
    assert codes(nodes, "upgrade", "check") == [0, 0]


def test_a_repository_that_cannot_be_reached_is_a_failure(nodes):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        source = f"deb [trusted=yes] http://127.0.0.1:{closed.getsockname()[1]}/ ./\n"
        (nodes.add("a").root / "etc/apt/sources.list").write_text(source)
        assert codes(nodes, "check", "upgrade") == [1, 1]


@pytest.mark.parametrize(("script", "vital"), [("apt-proxmox", "proxmox-ve"), ("apt-kubernetes", "kubelet")])
def test_what_the_node_is_there_for_is_never_removed(nodes, script, vital):
    node = nodes.add("a")
    node.install(vital)
    node.install("tool", fields="Essential: yes\n")
    node.offer("tool", fields=f"Essential: yes\nConflicts: {vital}\n")
    assert "would remove" in nodes.run(script, "check", "a").stderr
    assert (codes(nodes, "upgrade", script=script), node.has(vital), node.has("tool")) == ([1], 1, 1)


def test_an_upgrade_outlasts_lost_connections_and_its_log_comes_once(nodes):
    node = nodes.add("a")
    node.install("tool")
    slowly = 'touch "$ROOT/installing"; until [ -e "$ROOT/go-on" ]; do /bin/sleep 0.02; done'
    node.offer("tool", postinst=slowly)
    (node.root / "drop").write_text("start\nfollow\nfollow\n")
    result = nodes.run("apt-proxmox", "upgrade", "a")
    assert (result.returncode, node.has("tool"), result.stdout.count("Setting up tool")) == (NOTHING, 2, 1)
    assert result.stderr.count("lost the connection") == 2


def test_a_package_that_fails_is_a_failure_and_the_next_run_finishes_it(nodes):
    node = nodes.add("a")
    node.install("tool")
    node.offer("tool", postinst='test -e "$ROOT/mended"')
    assert codes(nodes, "upgrade", "check") == [1, 0]
    (node.root / "mended").touch()
    assert (codes(nodes, "upgrade"), node.has("tool")) == ([0], 2)


def test_a_node_out_of_reach_and_a_wrong_mode_are_failures(nodes):
    assert codes(nodes, "check", "upgrade", "update") == [255, 1, 1]


def test_a_kubernetes_node_keeps_its_kubelet_and_restarts_only_if_it_must(nodes, tmp_path):
    node = nodes.add("a.example.com")

    def upgrade():
        return nodes.run("apt-kubernetes", "upgrade", "a", NODE_USER="ops", NODE_DOMAIN="example.com")

    node.install("kubelet")
    node.offer("kubelet")
    assert "apt-mark hold" in upgrade().stdout
    node.dpkg("--set-selections", stdin="kubelet hold\n")
    assert (upgrade().returncode, (tmp_path / "calls").exists()) == (NOTHING, False)
    (node.root / NEW_KERNEL).touch()
    assert (upgrade().returncode, (tmp_path / "calls").read_text()) == (0, "a.example.com\n")
    assert (node.has("kubelet"), (node.root / "sudo").exists()) == (1, True)

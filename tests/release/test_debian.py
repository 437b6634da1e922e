"""The life of the package on Debian 12 and 13: first in a chroot, then under systemd.

A boot takes minutes, so the tests of one release share a system, and each goes on from the one before.
"""

import json
import re
import shutil
import sys

import pytest

from tests.release.systems import BYTECODE, CHECKOUT, PYTHONS, Chroot, booted, call, only_for_a_release
from tests.support.chassis import BOARD, CIPHER, LAN

pytestmark = only_for_a_release

INSTALL = "apt-get install --yes --reinstall /root/trimtab.deb"
EXAMPLES = "/usr/share/doc/trimtab/examples"
CONFIG, LAB = "/etc/trimtab/trimtab.yaml", "/etc/trimtab/clusters/lab/trimtab.yaml"
OLD_COMMIT = "b8dab47"  # release 0.1.0
TOKEN = "made-up-token-0123456789"
CHAT = """import http.server
class Chat(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        open("/run/chat", "ab").write(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 9000), Chat).serve_forever()
"""


@pytest.fixture(scope="module", params=PYTHONS)
def chroot(request, package, tmp_path_factory):
    system = Chroot(request.param, tmp_path_factory.mktemp(request.param) / "root")
    shutil.copy(package, system.root / "root/trimtab.deb")
    system.run(INSTALL)
    system.keep_bytecode("usr/lib")
    # The guest's simulator has to be there before the package is, and to stay while that is upgraded.
    system.run(f"cp -al /usr/lib/trimtab /root/simulator; mkdir {BYTECODE}/root")
    system.run(f"ln -s ../usr/lib/trimtab {BYTECODE}/root/simulator")
    yield system
    shutil.rmtree(system.root)


@pytest.fixture(scope="module")
def guest(chroot):
    chroot.run("dpkg --purge trimtab; sed -i /^trimtab:/d /etc/passwd /etc/shadow /etc/group /etc/gshadow")
    install_old_release(chroot)
    with booted(chroot) as system:
        system.write("/root/chat.py", CHAT)
        system.run("systemd-run --unit=chat python3 /root/chat.py")
        yield system


def install_old_release(chroot):
    """Into /opt/trimtab, as its manual says. The chroot has no network, so pip runs outside it."""
    source, python = chroot.root / "root/old", PYTHONS[chroot.release]
    call("git", "-C", CHECKOUT, "archive", "--prefix=old/", f"--output={source}.tar", OLD_COMMIT)
    chroot.run("tar -xf /root/old.tar -C /root; python3 -m venv --without-pip /opt/trimtab")
    pip, site = (sys.executable, "-m", "pip"), f"opt/trimtab/lib/python{python}/site-packages"
    call(*pip, "wheel", "--no-deps", "--wheel-dir", source, source)
    call(
        *(*pip, "install", "--no-compile", "--only-binary=:all:", "--python-version", python),
        *("--target", chroot.root / site, "--constraint", source / "constraints.txt", *source.glob("*.whl")),
    )
    chroot.run(f"""
        sed '1c #!/opt/trimtab/bin/python' /{site}/bin/trimtab > /opt/trimtab/bin/trimtab
        chmod +x /opt/trimtab/bin/trimtab
        /opt/trimtab/bin/trimtab demo""")  # which compiles the modules that it uses
    chroot.keep_bytecode("opt")


def simulate(guest, port):
    """The `proxmox` section for a cluster of its own."""
    guest.run(
        f"systemd-run -p StandardOutput=file:/run/{port}.json "
        f"/root/simulator/bin/python -m trimtab simulate proxmox --json --speed 10 --port {port}"
    )
    guest.wait_for(f"grep -q proxmox /run/{port}.json")
    return json.loads(guest.run(f"cat /run/{port}.json"))["config"]["proxmox"]


def configure(guest, path, **daemon):
    config = json.loads(guest.run(f"cat {path}"))
    guest.write(path, json.dumps(config | {"daemon": config["daemon"] | daemon}))


def moves(guest, config=CONFIG):
    return json.loads(guest.run(f"trimtab history --json -c {config}"))["moves"]


def outline(history):
    return [(one["id"], one["state"], one["move"]["workload"], one["move"]["to"]) for one in history]


def get(guest, path):
    request = rf"GET {path} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
    reply = guest.run(f"exec 3<>/dev/tcp/127.0.0.1/9480; printf '{request}' >&3; cat <&3")
    assert reply.split()[1] == "200", reply
    return reply.partition("\n\n")[2]


def hardened(guest, arguments):
    """Runs a command in place of the daemon, in a copy of its unit."""
    unit = guest.run("cat /usr/lib/systemd/system/trimtab.service")
    unit += (
        f"\n[Service]\nType=oneshot\nRestart=no\nWatchdogSec=0\nExecStart=\nExecStart=trimtab {arguments}\n"
    )
    guest.write("/run/systemd/system/copy.service", f"{unit}StandardOutput=truncate:/run/copy.log\n")
    code = guest.attempt("systemctl daemon-reload; systemctl start copy")[0]
    output = guest.run("cat /run/copy.log")
    assert code == 0, output
    return output


def test_it_installs_without_a_network_and_enables_nothing(chroot):
    assert chroot.run("dpkg --verify trimtab; find /etc/systemd -name 'trimtab*'") == ""
    modes = chroot.run("stat -c '%a %U:%G' /etc/trimtab /var/lib/trimtab").splitlines()
    assert modes == ["2750 root:trimtab", "700 trimtab:trimtab"]
    assert chroot.run("getent passwd trimtab").endswith("nologin")


def test_the_commands_work_with_all_their_extras(chroot):
    assert "pve4" in chroot.run("trimtab demo").splitlines()[-1]
    assert "Usage: kubectl trimtab" in chroot.run("kubectl-trimtab --help")
    assert chroot.run(f"trimtab policy eval {EXAMPLES}/nodes.yaml --values {EXAMPLES}/nodes.values.yaml")
    completion = ". /usr/share/bash-completion/completions/trimtab; COMP_WORDS=(trimtab dra); COMP_CWORD=1"
    assert chroot.run(f"{completion}; _trimtab_completion trimtab; echo $COMPREPLY") == "drain"


def test_only_the_service_can_read_a_new_config(chroot):
    for config in (CONFIG, LAB):
        chroot.run(f"trimtab init -c {config}")
        assert "observe_only: true" in chroot.run(f"runuser -u trimtab -- cat {config}")
        assert "Permission denied" in chroot.attempt(f"runuser -u nobody -- cat {config}")[2]


def test_a_new_python_gets_its_bytecode(chroot):
    ours = f"/usr/lib/trimtab/lib/python{PYTHONS[chroot.release]}/site-packages/trimtab/cli/__pycache__"
    chroot.run(f"rm -r {ours}; dpkg-trigger --no-await /usr/bin/python3; dpkg --triggers-only --pending")
    assert "main.cpython" in chroot.run(f"ls {ours}")


def test_remove_keeps_config_and_state_and_purge_does_not(chroot):
    left = "find /etc /usr /var/lib -name '*trimtab*' -not -path '/var/lib/dpkg/*' | sort"
    chroot.run("systemctl enable trimtab trimtab@lab; dpkg --remove trimtab")
    assert {CONFIG, LAB, "/var/lib/trimtab"} <= set(chroot.run(left).splitlines())
    assert "/usr/" not in chroot.run(left)
    assert chroot.run(f"dpkg --purge trimtab >&2; {left}") == ""


def test_it_takes_over_from_release_0_1_0(guest):
    assert guest.run("ls /sys/class/net") == "lo"
    guest.run("""
        ln -s /opt/trimtab/bin/trimtab /usr/local/bin/trimtab
        systemd-sysusers --inline 'u trimtab'
        install -d -m 0750 -g trimtab /etc/trimtab""")
    daemon = {"observe_only": True, "sustain": 0, "listen_token": TOKEN}
    config = json.dumps({"version": 1, "proxmox": simulate(guest, 8006), "daemon": daemon})
    guest.write(CONFIG, config)
    guest.run("""
        chgrp trimtab /etc/trimtab/* && chmod 0640 /etc/trimtab/*
        cp /root/old/packaging/trimtab.service /etc/systemd/system/
        systemctl enable --now trimtab
        runuser -u trimtab -- trimtab drain pve3 --yes""")
    assert guest.run("trimtab --version") == "trimtab 0.1.0"
    made = json.loads(guest.run("runuser -u trimtab -- trimtab history --json"))["moves"]
    drained = {one["move"]["workload"] for one in made if one["move"]["from"] == "pve3"}
    assert drained

    guest.run("dpkg --install /root/trimtab.deb")
    assert guest.run("systemctl is-enabled trimtab; systemctl is-active trimtab") == "enabled\nactive"
    assert "/usr/bin/trimtab run" in guest.run(f"ps -o args= {guest.show('trimtab', 'MainPID')}")
    assert guest.run(f"cat {CONFIG}") == config
    assert guest.run("trimtab --version") != "trimtab 0.1.0"
    assert outline(moves(guest)) == outline(made)
    guest.run("trimtab undrain pve3 --yes")
    assert {one["move"]["workload"] for one in moves(guest) if one["move"]["to"] == "pve3"} == drained
    configure(guest, CONFIG, listen="127.0.0.1:9480")  # 0.1.0 has no such key
    guest.run("systemctl restart trimtab")


def test_the_daemon_is_confined_and_feeds_the_watchdog(guest):
    guest.wait_for("systemctl show --property=StatusText trimtab | grep 'Would make'")
    pid, fed = guest.show("trimtab", "MainPID"), guest.show("trimtab", "WatchdogTimestampMonotonic")
    guest.wait_for(f"[ $(systemctl show --value --property=WatchdogTimestampMonotonic trimtab) -gt {fed} ]")
    assert guest.run(f"ps -o user= {pid}") == "trimtab"
    status = " ".join(guest.run(f"cat /proc/{pid}/status").split())
    assert all(fact in status for fact in ("CapBnd: 0000000000000000", "NoNewPrivs: 1", "Seccomp: 2"))
    assert re.search(r" / / ro,", guest.run(f"cat /proc/{pid}/mountinfo"))
    guest.run("systemd-analyze security --threshold=20 trimtab | tail -1")


def test_it_serves_the_page(guest):
    assert "<html" in get(guest, "/")
    assert "pve4" in get(guest, "/api/v1/cluster")


def test_a_reload_fails_with_a_bad_config_and_takes_a_good_one(guest):
    pid, good = guest.show("trimtab", "MainPID"), guest.run(f"cat {CONFIG}")
    configure(guest, CONFIG, nonsense=1)
    assert guest.attempt("systemctl reload trimtab")[0] != 0
    guest.wait_for("journalctl -u trimtab | grep nonsense")
    guest.write(CONFIG, good)
    configure(guest, CONFIG, observe_only=False)
    guest.run("systemctl reload trimtab")
    guest.wait_for("journalctl -u trimtab | grep -E 'migrations? made'")
    assert guest.show("trimtab", "MainPID") == pid


def test_a_drain_by_root_is_in_the_daemons_journal(guest):
    configure(guest, CONFIG, observe_only=True)
    guest.run("systemctl reload trimtab; trimtab drain pve4 --yes")
    latest = json.loads(get(guest, "/api/v1/history"))["moves"][0]["move"]
    assert (latest["from"], latest["purpose"]) == ("pve4", "drain")
    assert guest.run("find /var/lib/trimtab -not -user trimtab; find /root -name .local") == ""


def test_ipmi_wake_on_lan_alerts_and_scaling_rules_work_in_the_unit(guest):
    guest.run("systemctl stop trimtab")
    assert guest.show("trimtab", "Result") == "success"
    control = "/root/chassis"
    guest.write(control, "#!/bin/sh\necho power:1\n")
    guest.write("/root/lan", LAN.format(node="pve3", port=623, control=control, user="bmc", password="bmc"))
    guest.write("/root/board", BOARD)
    guest.run(f"chmod +x {control}; systemd-run ipmi_sim -n -c /root/lan -f /root/board -s /run")
    ipmi = {"wake": "ipmi", "address": "127.0.0.1", "user": "bmc", "password": "bmc", "cipher": CIPHER}
    config = json.loads(guest.run(f"cat {CONFIG}"))
    config["power"] = {"hosts": {"pve3": ipmi | {"timeout": 120}, "pve4": {"wake": "wol"}}}
    config["daemon"]["notify"] = ["json://127.0.0.1:9000"]
    guest.write(CONFIG, json.dumps(config))

    assert re.search(r"pve3 .* ipmi +no +on", hardened(guest, "power status"))
    hardened(guest, "test-alert")
    assert "test" in guest.run("cat /run/chat").lower()
    hardened(guest, f"policy eval {EXAMPLES}/nodes.yaml --values {EXAMPLES}/nodes.values.yaml")
    assert "pve4 can be woken" in hardened(guest, "power test pve4 --yes --no-return --failover 0")


def test_a_second_cluster_has_its_own_config_and_state(guest):
    guest.run(f"trimtab init -c {LAB}")
    guest.write(LAB, json.dumps({"proxmox": simulate(guest, 8007), "daemon": {"observe_only": True}}))
    assert moves(guest, LAB) == []
    guest.run(f"trimtab roll -c {LAB} --node pve4 --no-restart --no-balance --settle 0 --yes -- true")
    guest.run("systemctl enable --now trimtab@lab")
    guest.wait_for("systemctl show --property=StatusText trimtab@lab | grep 'Would make'")
    assert "journal.sqlite" in guest.run("ls /var/lib/trimtab/clusters/lab")
    assert guest.run("find /var/lib/trimtab -not -user trimtab") == ""
    assert moves(guest, LAB)
    guest.run("systemctl stop trimtab@lab")


def test_an_upgrade_restarts_what_runs_and_nothing_else(guest):
    kept = "md5sum /etc/trimtab/trimtab.yaml /etc/trimtab/clusters/lab/*.yaml /var/lib/trimtab/seat"
    guest.run("systemctl start trimtab")
    before, pid = guest.run(kept), guest.show("trimtab", "MainPID")
    guest.run("systemctl disable trimtab; dpkg --install /root/trimtab.deb")
    assert [guest.show(unit, "ActiveState") for unit in ("trimtab", "trimtab@lab")] == ["active", "inactive"]
    assert guest.show("trimtab", "MainPID") != pid
    assert guest.run(kept) == before


def test_a_bad_config_at_the_start_is_not_tried_again(guest):
    configure(guest, LAB, nonsense=1)
    assert guest.attempt("systemctl start trimtab@lab")[0] != 0
    assert [guest.show("trimtab@lab", name) for name in ("ActiveState", "ExecMainStatus")] == ["failed", "2"]


def test_removing_it_stops_the_daemon(guest):
    pid = guest.show("trimtab", "MainPID")
    guest.run(f"dpkg --remove trimtab; test ! -e /proc/{pid}; test -s /var/lib/trimtab/journal.sqlite")
    assert guest.show("trimtab", "LoadState") == "not-found"
    assert guest.run("ls /usr/local/bin") == ""

"""`run` on a real control plane."""

import re
import threading

from tests.platforms.kubernetes.bed import BOUND, wait_until
from tests.platforms.kubernetes.relay import EVICTION
from trimtab.model.cause import Cause
from trimtab.model.kinds.daemon import DaemonState
from trimtab.model.kinds.run import RunSummary
from trimtab.text.say import say

EAGER = {"interval": 1, "objective": "balance", "sustain": 0, "settle": 0}


def test_only_run_spares_young_pods_and_not_for_a_drain(bed, rig):
    rig.lopsided("ab")
    rig.configure(top={"daemon": EAGER})
    with rig.process("run") as process:
        wait_until(lambda: "above the tolerance" in rig.log)
        assert "kubernetes.min_pod_age" in rig.log
        assert bed.record.evictions() == []
        rig.act("apply")
        assert bed.where("web") == ["a", "b"]

        mark = {"metadata": {"annotations": {"trimtab/drain": "cordoned"}}, "spec": {"unschedulable": True}}
        bed.api.patch("Node", "a", mark)
        wait_until(lambda: rig.ready_on("web", "b", count=2))
        process.terminate()
        assert process.wait(BOUND) == 0
    assert (rig.marks(), rig.claim("daemon")) == (["trimtab/drain"], None)


def test_one_daemon_leads_and_a_standby_serves_the_webhook(bed, rig):
    bed.kubelet.age = 3600
    rig.lopsided("ab")
    bed.metrics.use("web", memory="1Mi")
    rig.configure(top={"daemon": EAGER, "balance": {"repair_rules": False}})  # or it parts web at once
    with rig.process("run") as leader:
        holder = wait_until(lambda: rig.claim("daemon"))["holder"]
        assert holder.endswith(f"process {leader.pid}")
        assert bed.api.get("Lease", "kube-system/trimtab-daemon")["spec"]["holderIdentity"] == holder
        webhook = {"listen": "127.0.0.1:0"} | rig.webhook_files()
        elsewhere = {"daemon": EAGER, "state_dir": str(rig.folder / "elsewhere")}
        rig.configure(top=elsewhere, steering={"webhook": webhook})
        with rig.process("run") as standby:
            wait_until(lambda: say(Cause(DaemonState.STANDING_BY)) in rig.log)
            rig.register_webhook(re.search(r"webhook on port (\d+)", rig.log)[1])
            rig.await_webhook()
            bed.metrics.use("web", memory="1500Mi")
            wait_until(lambda: "Moved" in rig.events())
            assert "steered by the webhook" in rig.events()["Moving"]["message"]
            assert rig.claim("daemon")["holder"] == holder

            leader.terminate()
            wait_until(lambda: (rig.claim("daemon") or {}).get("holder", "").endswith(f" {standby.pid}"))
    assert (bed.where("web"), len(bed.record.evictions()), rig.marks()) == (["a", "b"], 1, [])


def test_a_standby_waits_out_the_lease_of_a_killed_leader_and_removes_its_marks(bed, rig, relay):
    bed.kubelet.age = 3600
    rig.lopsided("ab")
    bed.pod("filler", on="b", memory="7Gi", cpu=7, uses={"memory": "1Mi"})
    rig.configure(top={"daemon": EAGER})
    is_dead = threading.Event()
    held = relay.at(EVICTION, lambda _: is_dead.wait(BOUND) and None)
    with rig.process("run"):
        wait_until(lambda: held.met)
    is_dead.set()

    rig.configure(top={"daemon": EAGER, "state_dir": str(rig.folder / "elsewhere")})
    with rig.process("run") as standby:
        wait_until(lambda: rig.log.count(say(Cause(DaemonState.STANDING_BY))) >= 2)
        assert (rig.marks(), bed.record.evictions()) == (["trimtab/steering"], [])
        rig.let_lapse("daemon")
        wait_until(lambda: say(Cause(RunSummary.MOVES_MADE, moves=1, platform="kubernetes")) in rig.log)
        assert rig.claim("daemon")["holder"].endswith(f" {standby.pid}")
    assert (bed.where("web"), len(bed.record.evictions()), rig.marks()) == (["a", "b"], 1, [])


def test_a_cycle_plans_25_evictions_at_most_whatever_the_hour_allows(bed, rig):
    bed.kubelet.age = 3600
    bed.nodes("a", "b")
    bed.deployment("web", on="a" * 64, cpu=None, uses={"memory": "200Mi"})
    rig.configure(top={"daemon": EAGER | {"observe_only": True, "moves_per_hour": 100}})
    with rig.process("run"):
        assert wait_until(lambda: re.search(r"(\d+) evictions", rig.log.partition("\n")[2]))[1] == "25"
    assert bed.record.writes() == []

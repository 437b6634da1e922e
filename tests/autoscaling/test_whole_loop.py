"""`trimtab run` with a real Prometheus, Alertmanager, OpenTofu and Kubernetes control plane.

The test plays the cloud's last part: it registers a node for each machine that OpenTofu has made.
"""

import json
import signal
from contextlib import ExitStack

import httpx
import pytest

from tests.platforms.kubernetes.bed import running_bed, wait_until
from tests.platforms.kubernetes.bed.control_plane import missing_programs
from tests.platforms.kubernetes.moving_rig import PROTECTED, Rig
from tests.support.opentofu import Workspace
from tests.support.programs import reserved_address, skip_or_fail
from tests.support.prometheus import exporter, running_alertmanager, running_prometheus
from trimtab.model.cause import Cause
from trimtab.model.kinds.scaling import AfterGrowth, Decided, Shrink, TargetNeed
from trimtab.text.say import say

POLICY = """
stack: shop
data:
  sources: ['SOURCE']
  queries: {LOAD: 'sum(shop_load) + 0'}
  alerts:
    - {alert: overloaded, expr: shop_load > 50}
scaling:
  nodes:
    - name: worker
      orchestrator: terraform
      min_instances: 2
      max_instances: 3
      scaling_rule: |
        if overloaded:
            m_node_count += 1
        elif LOAD < 50:
            m_node_count -= 1
  services:
    - name: web
      min_instances: 2
      max_instances: 10
      target: {query: LOAD, per_instance: 15, down: {after: 0}}
"""
TOKEN = "a-token-of-some-length"
WEB, NODES = "services/web", "nodes/worker"
WORKER = {"micado.eu/node_type": "worker"}


@pytest.mark.scaling
def test_load_grows_replicas_and_nodes_and_then_the_right_node_is_drained_and_destroyed(tmp_path):
    def logged(kind, **facts):
        text = say(Cause(kind, **facts))
        try:
            wait_until(lambda: text in rig.log or process.poll() is not None, text, seconds=120)
        finally:
            assert text in rig.log, rig.log

    if missing_programs():
        skip_or_fail("no Kubernetes programs here; `make test-scaling` installs them")
    tofu = Workspace(tmp_path / "cloud", worker=["1", "2"])
    with reserved_address() as address, ExitStack() as stack:
        bed, source = stack.enter_context(running_bed()), stack.enter_context(exporter(shop_load=10))
        alertmanager = stack.enter_context(
            running_alertmanager(tmp_path, f"http://{address}/alerts/fire", token=TOKEN)
        )
        prometheus = stack.enter_context(running_prometheus(tmp_path, alertmanager=alertmanager))
        original, bed.kubelet.age = prometheus.config.read_bytes(), 3600
        bed.nodes("worker-1", "worker-2", labels=WORKER)
        bed.deployment("db", on=["worker-1"], annotations=PROTECTED, wait=False)
        bed.deployment("web", on=["worker-1", "worker-2"], memory="2Gi")
        (tmp_path / "shop.yaml").write_text(POLICY.replace("SOURCE", source.host))
        scaling = {"policies": "shop.yaml", "interval": 0.5}
        scaling |= {"prometheus": prometheus.settings, "terraform": tofu.settings}
        rig = Rig(bed, tmp_path)
        rig.configure(
            min_pod_age=0,
            evict="single-replicas",
            top={"scaling": scaling, "daemon": {"backoff": 2, "listen_token": TOKEN}},
        )
        process = stack.enter_context(rig.process("run", "--listen", address))
        logged(Decided.COUNT_STAYS, group=WEB, count=2)
        logged(TargetNeed.TARGET_NEEDS, query="LOAD", value=10, wanted=1)

        (hold := tofu.folder / "hold-worker-3").touch()
        source.values["shop_load"] = 60
        logged(Decided.SCALING, group=NODES, before=2, count=3)
        wait_until((tofu.folder / "began-worker-3").exists)
        # The round that took the alert may have read the old load.
        logged(Decided.SCALED, group=WEB, before=2, count=4)
        source.values["shop_load"] = 90
        logged(Decided.SCALED, group=WEB, before=4, count=6)  # while the apply hangs
        rig.settle("web", 6)
        hold.unlink()
        logged(Decided.SCALED, group=NODES, before=2, count=3)
        assert tofu.keys("worker") == ["1", "2", "3"]
        bed.nodes("worker-3", labels=WORKER)
        logged(AfterGrowth.GROWTH_BALANCED, group="worker")
        assert bed.where("web") == sorted(["worker-1", "worker-2", "worker-3"] * 2), rig.log

        # Neither the first nor the last: db may not leave worker-1, and worker-3 has more to move.
        bed.deployment("jobs", on=["worker-3"] * 5, wait=False)
        bed.deployment("cache", on=["worker-2"])
        ids = tofu.ids("worker")
        source.values["shop_load"] = 10
        logged(Decided.SCALED, group=NODES, before=3, count=2)
        assert tofu.ids("worker") == {key: ids[key] for key in "13"}, rig.log
        assert [node["metadata"]["name"] for node in bed.api.items("Node")] == ["worker-1", "worker-3"]
        assert bed.where("cache") in (["worker-1"], ["worker-3"])
        draining = say(Cause(Shrink.DRAINING_TO_SHRINK, nodes=["worker-2"], group="worker"))
        assert "default/cache-" in rig.log.partition(draining)[2]
        rig.settle("web", 2)
        assert (rig.cordoned(), rig.marks()) == ([], [])
        metrics = httpx.get(f"http://{address}/metrics", auth=("", TOKEN), trust_env=False).text
        assert 'changes_total{kind="nodes",name="worker",policy="shop",result="done"} 2.0' in metrics

        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        assert (prometheus.config.read_bytes(), prometheus.alert_rules()) == (original, [])
        history = json.loads(rig.run("policy", "history", "--name", "worker", "--json").stdout)["decisions"]
        shrunk, grown = (one for one in history if one["result"] == "done")
        assert (grown["inputs"]["overloaded"], shrunk["inputs"]["LOAD"]) == (True, 10)
        assert shrunk["detail_cause"] == {"kind": Shrink.NODES_REMOVED, "nodes": ["worker-2"]}

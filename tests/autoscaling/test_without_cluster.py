"""With k8s in m_dryrun, a machine goes undrained only if nothing points to a cluster."""

import os

import pytest

from tests.autoscaling.policy.rig import group, policy_text
from tests.autoscaling.test_scale_in import AS_A
from tests.autoscaling.world import World
from tests.support.causes import has
from tests.support.fake_platform import cluster
from trimtab.app.config import load_config
from trimtab.model.kinds.scaling import Shrink, ShrinkObstacle

POLICY_KEEPER, OURS = "k8s_endpoint: unused\n", "daemon: {observe_only: false}\n"
each_config = pytest.mark.parametrize("config", [POLICY_KEEPER, OURS])


@pytest.fixture
def shrink(tmp_path, sandbox, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG")

    def shrink(config):
        (tmp_path / "config.yaml").write_text(config)
        kubernetes = load_config(tmp_path / "config.yaml").settings.kubernetes
        text = policy_text([], [group("worker", AS_A)], ("A",), constants={"m_dryrun": ["k8s"]})
        w = World(tmp_path, sandbox, cluster("abc"), text, **{"kubernetes": kubernetes} if kubernetes else {})
        return w.round(A=2)["worker"].detail, w.outside.destroyed

    return shrink


@each_config
@pytest.mark.parametrize(
    "section", ["{kubeconfig: mistyped}", "{kubeconfig: ~/.kube/config}", "{timeout: 9}"]
)
def test_a_config_that_speaks_of_a_cluster_has_one(shrink, config, section):
    detail, destroyed = shrink(f"{config}kubernetes: {section}\n")
    assert (has(detail, ShrinkObstacle.DRY_RUN_HIDES_NODES), destroyed) == (True, [])


@each_config
@pytest.mark.parametrize("variable", ["KUBECONFIG", "KUBERNETES_SERVICE_HOST"])
def test_a_variable_points_to_a_cluster_whatever_it_holds(shrink, monkeypatch, config, variable):
    monkeypatch.setenv(variable, "mistyped")
    detail, destroyed = shrink(config)
    assert destroyed == []
    assert has(detail, ShrinkObstacle.DRY_RUN_MAY_HIDE_NODES, sign=f"${variable}")


@each_config
def test_the_usual_kubeconfig_counts_even_as_a_broken_link(shrink, tmp_path, config):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").symlink_to(tmp_path / "unmounted")
    detail, destroyed = shrink(config)
    assert destroyed == []
    assert has(detail, ShrinkObstacle.DRY_RUN_MAY_HIDE_NODES, sign=str(tmp_path / ".kube/config"))


@each_config
@pytest.mark.parametrize("is_said", [False, True])
def test_without_any_cluster_the_last_machine_goes(shrink, tmp_path, monkeypatch, config, is_said):
    if is_said:
        (tmp_path / ".kube").mkdir()
        (tmp_path / ".kube/config").touch()
        monkeypatch.setenv("KUBECONFIG", os.devnull)
    detail, destroyed = shrink(config)
    assert (has(detail, Shrink.REMOVED_UNDRAINED), destroyed) == (True, ["c"])

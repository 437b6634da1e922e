"""Scaling's state follows the cluster, however the config names that."""

import base64
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from tests.autoscaling.policy.rig import group, policy_text
from tests.autoscaling.test_scale_in import AS_A, GUESTS, is_untouched
from tests.autoscaling.world import logged
from tests.support.operating import Killed
from trimtab.autoscaling.store import ScalingStore
from trimtab.compat.policy_keeper.api import PolicyApi
from trimtab.model.cause import Cause
from trimtab.model.kinds.scaling import (
    ScalerState,
)

RELEASED = Path(__file__).parents[1] / "releases/0.1.0/state/scaling.sqlite"
ONE, OTHER = ({"kubeconfig": path} for path in ("/etc/kubeconfig", "/srv/kubeconfig"))
POSTED = policy_text([group(rule="m_container_count = A")]).encode()


def restart(w, kubernetes):
    w.sections["kubernetes"] = kubernetes
    (policy_api := PolicyApi(w.restart())).resume()
    return policy_api


def killed_in_a_drain(world):
    def kill():
        if w.platform.recorded:
            raise Killed

    w = world(*GUESTS, nodes=AS_A, kubernetes=ONE)
    w.platform.boundary = kill
    with suppress(Killed):
        w.round(A=2)
    w.platform.boundary = lambda: None
    assert w.platform.recorded == {"b"}
    return w


def test_a_killed_drain_is_undone_under_another_path(world):
    w = killed_in_a_drain(world)
    restart(w, OTHER)
    w.round(A=3)
    assert is_untouched(w)


def test_another_cluster_under_the_same_path_inherits_nothing(world):
    w = killed_in_a_drain(world)
    w.platform.identity = "rebuilt"
    restart(w, ONE)
    w.round(A=3)
    assert w.platform.recorded == {"b"}


def test_two_instances_do_not_both_scale_through_two_paths(world):
    w = world(web="m_container_count = A", kubernetes=ONE)
    w.round(A=4)
    w.sections["kubernetes"] = OTHER
    (second := w.instance()).tick()
    assert second.overview().status.role == "standby"


@pytest.mark.parametrize(("meanwhile", "count"), [(None, 5), ("stop", 3)])
def test_a_posted_policy_is_resumed_once_the_cluster_answers(world, caplog, meanwhile, count):
    w = world(kubernetes=ONE)
    restart(w, ONE).start(POSTED)
    w.platform.down = {"cluster_id"}
    policy_api = restart(w, OTHER)
    assert w.round(A=5) == {}
    assert Cause(ScalerState.STATE_NOT_FOUND_YET, "no host answers").as_json() in logged(caplog)
    if meanwhile:
        policy_api.stop()
    w.platform.down = set()
    w.round()
    assert w.outside.counts["web"] == count


def test_a_policy_that_is_posted_while_the_cluster_is_down_is_kept(world):
    w = world(kubernetes=ONE)
    w.platform.down = {"cluster_id"}
    restart(w, ONE).start(POSTED)
    w.platform.down = set()
    w.round(A=4)
    restart(w, OTHER)
    assert w.round(A=5)["web"].result == "done"


def test_the_state_of_the_first_release_is_taken_over_whole(world):
    w = world(*GUESTS[::2], kubernetes={"context": "lab"})
    (directory := w.settings().state_dir).mkdir(parents=True)
    shutil.copy(RELEASED, directory)
    old = ScalingStore(w.settings())
    before = {shelf: old.all(shelf) for shelf in ("state", "posted")}
    assert base64.b64decode(before["posted"]["run"]) and before["state"]
    w.platform.recorded.add("b")
    w.round()
    assert (w.outside.destroyed, old.all("removal"), old.all("state")) == (["b"], {}, {})
    w.sections["kubernetes"] = OTHER
    w.restart().tick()
    assert {shelf: w.scaler.runtime.store.all(shelf) for shelf in before} == before

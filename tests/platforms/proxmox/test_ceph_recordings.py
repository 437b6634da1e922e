"""The gate on the replies of a real Ceph, in each state that was recorded."""

import httpx
import pytest

from tests.platforms.proxmox.rig import TOKEN_LOGIN
from tests.support import ceph_replies
from tests.support.causes import kinds
from tests.support.data import data_json
from tests.support.simulated import Intercepted, Simulated, cluster_of
from trimtab.config.settings import Settings
from trimtab.model.kinds.ceph import CephTrouble
from trimtab.planning.ceph import WATCH_SECONDS
from trimtab.planning.removal import Removal, is_passing, why_not_remove
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.ceph_config import Ceph

DOWN, UNCLEAN = CephTrouble.CEPH_DAEMONS_DOWN, CephTrouble.CEPH_NOT_CLEAN
STATES = {
    "01-healthy": None,
    "02-healthy-noout-global": None,
    "03-healthy-noout-host": None,
    "05-osd2-stopped-noout-global": DOWN,
    "06-osd2-stopped-noout-host": DOWN,
    "07-osd2-stopped-no-flag": DOWN,
    "08a-osd2-and-mon3-stopped": DOWN,
    "08b-mon-down-reported": DOWN,
    "09-just-back-noout-global": UNCLEAN,
    "11-recovered-noout-global": None,
    "12-just-back-noout-host": UNCLEAN,
    "13-back-recovery-held": UNCLEAN,
    "14-recovered": None,
    "15-no-manager-osd2-stopped": CephTrouble.CEPH_NO_MANAGER,
}


def snapshot_in(state):
    """The CRUSH map was not recorded. The simulator's has the same rule, by host."""
    recorded = data_json(f"ceph-replies/{state}.json")
    sim = Simulated(cluster_of("pve1 pve2 pve3", ceph=Ceph.on(["pve1", "pve2", "pve3"])))

    def answer(request):
        query = request.url.params
        match request.url.path.partition("/ceph/")[2]:
            case "status":
                data = recorded["as /cluster/ceph/status"]
            case "osd":
                data = ceph_replies.osd_tree(recorded["osd df tree"], recorded["osd dump"])
            case "pool":
                data = ceph_replies.pools(recorded["osd dump"])
            case "cmd-safety" if reply := recorded.get(f"{query['service']} ok-to-stop {query['id']}"):
                data = ceph_replies.safety(reply)
            case _:
                return sim.transport.handle_request(request)
        return httpx.Response(200, json={"data": data})

    return ProxmoxPlatform(Settings(proxmox=TOKEN_LOGIN), sim.clock, Intercepted(answer)).observe()


@pytest.mark.parametrize(("state", "trouble"), STATES.items())
def test_a_node_may_go_only_once_ceph_has_recovered(state, trouble):
    snapshot = snapshot_in(state)
    causes = why_not_remove(snapshot, Removal(nodes=("pve1",)))
    assert trouble in kinds(causes) if trouble else causes == []
    assert all(map(is_passing, causes))
    assert snapshot.ceph.noout == ("noout" in data_json(f"ceph-replies/{state}.json")["osd dump"]["flags"])


def test_the_watch_outlasts_the_time_for_which_a_frozen_osd_looked_well():
    changes = data_json("ceph-replies/14b-timeline-osd-freezes.json")
    assert 20 < next(seconds for seconds, seen in changes if seen["ok-to-stop 0"]) < WATCH_SECONDS

"""The page's API on a real control plane."""

import re

import httpx

from tests.platforms.kubernetes.bed import wait_until

TOKEN = "a-token-of-some-length"


def test_pods_move_only_once_a_plan_or_a_drain_is_approved(bed, rig):
    def obeyed(path):
        key = api.post(path).raise_for_status().json()["id"]
        wait_until(lambda: api.get(f"orders/{key}").json()["verdict"])
        order = api.get(f"orders/{key}").json()
        assert order["state"] == "done", order["verdict"]
        return order

    bed.kubelet.age = 3600
    rig.lopsided("ab")
    rig.configure(
        top={"daemon": {"objective": "balance", "sustain": 0, "ask_first": True, "listen_token": TOKEN}}
    )
    with rig.process("run", "--listen", "127.0.0.1:0"):
        url = wait_until(lambda: re.search(r"Listening on (\S+)", rig.log))[1]
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with httpx.Client(base_url=f"{url}api/v1", headers=headers, trust_env=False, timeout=60) as api:
            [plan] = wait_until(lambda: api.get("status").json()["plans"])
            [[move]] = api.get(f"plans/{plan['id']}").json()["plan"]["waves"]
            assert api.get("why", params={"workload": move["workload"]}).json()["target"] == "b"
            assert bed.record.evictions() == []
            obeyed(f"plans/{plan['id']}/approve")
            assert bed.where("web") == ["a", "b"]

            bed.deployment("bound", on="a", spec={"nodeSelector": {"kubernetes.io/hostname": "a"}})
            preview = obeyed("nodes/a/preview-drain")["plan"]
            waves = api.get(f"plans/{preview}").json()["plan"]["waves"]
            assert ([move["outlook"] for wave in waves for move in wave], rig.cordoned()) == (
                ["moves", "waits"],
                [],
            )
            obeyed(f"plans/{preview}/approve")
            assert (bed.where("web"), bed.where("bound"), rig.cordoned()) == (["b", "b"], [""], ["a"])
            obeyed("nodes/a/undrain")
            assert rig.cordoned() == []

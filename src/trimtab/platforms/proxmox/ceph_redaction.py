"""What a bundle keeps of Ceph's replies. It has no address, device, key or fsid."""

import re
from functools import partial
from typing import Any

from trimtab.platforms.proxmox.api_values import Row
from trimtab.platforms.proxmox.ceph_crush import CHOOSE, RULE, TAKE
from trimtab.platforms.proxmox.ceph_status import GLOBAL_FLAGS, OWN_FLAGS
from trimtab.platforms.recording.disguise import Disguise, Shape, as_they_are, pick, plain, word_set

BUCKET_WORDS = word_set("osd host chassis rack row pdu pod room datacenter zone region root")


class CephRedaction:
    """Rewrites the replies of /cluster/ceph and /nodes/{node}/ceph."""

    def __init__(self, disguise: Disguise) -> None:
        self._disguise, self._crush_name = disguise, partial(disguise.name, keep=BUCKET_WORDS)
        name = disguise.name
        named, daemon = {"name": name}, {"name": name, "host": name, "state": plain}
        self._shapes: dict[str, Shape] = {
            "status": {
                "health": {"status": plain, "checks": self._checks},
                "quorum_names": name,
                "monmap": {"mons": named},
                "mgrmap": {"available": plain, "active_name": name, "standbys": named},
                "osdmap": as_they_are("epoch num_osds num_up_osds num_in_osds"),
                "pgmap": as_they_are("pgs_by_state num_pgs"),
                "fsmap": {"by_rank": {"name": name, "status": plain}},
            },
            "metadata": {
                "node": lambda versions: {name(node): {} for node in versions},
                "osd": {"id": plain, "hostname": name},
            },
            "osd": {"root": self._bucket},
            "pool": as_they_are("size min_size crush_rule") | {"pool_name": name},
            "crush": self._rules,
            "cmd-safety": {"safe": plain, "status": disguise.text},
            **dict.fromkeys(("mon", "mgr", "mds"), daemon),
        }

    def data(self, path: str, data: Any) -> Any:
        return pick(self._shapes[path.rpartition("/")[2]], data)

    def _checks(self, checks: Row) -> Row:
        def check(code: str) -> Shape:
            summary = {"message": plain if code == GLOBAL_FLAGS else self._disguise.text}
            flags = {"detail": {"message": partial(re.sub, ".* flags ", "it has flags ")}}
            return as_they_are("severity muted") | {"summary": summary} | (flags if code == OWN_FLAGS else {})

        return {code: pick(check(code), row) for code, row in checks.items()}

    def _bucket(self, bucket: Row) -> Any:
        names: dict[str, Shape] = {
            "type": self._crush_name,
            "name": self._disguise.name,
            "device_class": self._disguise.name,
        }
        return pick({**as_they_are("id status in"), **names, "children": self._bucket}, bucket)

    def _rules(self, crush_map: str) -> str:
        name, lines = self._disguise.name, []
        for number, rule in RULE.findall(crush_map):
            lines.append(f"rule r{number} {{ id {number}")
            for root, device_class, steps in TAKE.findall(rule):
                lines.append(f"step take {name(root)}" + (device_class and f" class {name(device_class)}"))
                lines += (
                    f"step choose {n} type {self._crush_name(kind)}" for n, kind in CHOOSE.findall(steps)
                )
                lines.append("step emit")
            lines.append("}")
        return "\n".join(lines)

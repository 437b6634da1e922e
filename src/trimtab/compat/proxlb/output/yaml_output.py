"""The JSON of ProxLB 1.1, which is flat, and of 2.x, which has an object for each resource."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from trimtab.compat.proxlb.output import common
from trimtab.compat.proxlb.output.common import RESOURCES, Inventory, whole
from trimtab.config.settings import ConfigFile
from trimtab.model.cause import is_kind
from trimtab.model.kinds.rules import RulePin
from trimtab.model.load import totals
from trimtab.model.pressure import Limits, PressureGoal, is_hot, pressure_on
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.platforms.proxmox.api_values import Row, words
from trimtab.platforms.proxmox.ha import vmid_of

Document = dict[str, Any]


class YamlOutput:
    """A cycle, as the ProxLB releases with a YAML file print it."""

    def __init__(
        self, snapshot: Snapshot, targets: Mapping[str, str], inventory: Inventory, config: ConfigFile
    ) -> None:
        self._after, self._targets, self._inventory = snapshot.with_placement(targets), targets, inventory
        self._generation = config.generation
        self._limits = config.settings.goal().pressure or PressureGoal()
        self._nodes = {node.name: node for node in snapshot.nodes if not node.is_off}
        self._guests = common.by_name(
            guest
            for guest in snapshot.workloads
            if guest.node in self._nodes and (guest.running or guest.id in targets)
        )
        self._ha_rules = {str(row.get("rule")): _ha_rule(row) for row in inventory.ha_rules}
        self._groups_of: dict[tuple[str, str], list[str]] = defaultdict(list)
        for rule in snapshot.rules:
            for vmid in rule.workloads:
                self._groups_of[vmid, rule.kind].append(rule.name.removeprefix("pool:").removeprefix("ha:"))

    def document(self) -> Document:
        guests = {name: self._guest(guest) for name, guest in self._guests.items()}
        pools = {
            pool: [name for name in guests if pool in guests[name]["pools"]] for pool in self._inventory.pools
        }
        return {
            "nodes": {name: self._node(node) for name, node in self._nodes.items()},
            "guests": guests,
            "groups": self._groups(),
            "pools": {pool: {"name": pool, "members": members} for pool, members in pools.items()},
            "ha_rules": self._ha_rules,
        }

    def _node(self, node: Node) -> Document:
        figures = {}
        for resource in RESOURCES:
            total = node.capacity.get(resource, 0)
            used, assigned = (totals(self._after, mode, resource)[node.name] for mode in ("used", "assigned"))
            parts = {"assigned": assigned, "used": used, "free": None if used is None else total - used}
            figures[resource] = {
                "total": whole(total),
                **{key: whole(part) for key, part in parts.items()},
                **{f"{key}_percent": _percent(part, total) for key, part in parts.items()},
            }
        return {
            "name": node.name,
            "pve_version": self._inventory.versions.get(node.name),
            "maintenance": node.state == "maintenance",
            **self._with_pressure(figures, node, self._limits.nodes),
        }

    def _guest(self, guest: Workload) -> Document:
        row = self._inventory.guests.get(guest.id, {})
        wished = [pin for pin in guest.pins if is_kind(pin.reason, *RulePin)]
        rules = [rule for rule in self._ha_rules.values() if int(guest.id) in rule["members"]]
        pinned = {node for pin in wished for node in self._after.nodes_of(pin)}
        return {
            "name": guest.name,
            "id": int(guest.id),
            "type": common.kind(guest),
            "node_current": guest.node,
            "node_target": self._targets.get(guest.id, guest.node),
            "ignore": not guest.movable,
            "processed": True,
            "tags": words(row.get("tags")),
            "pools": words(row.get("pool")),
            "ha_rules": rules,
            "affinity_groups": self._groups_of[guest.id, "together"],
            "anti_affinity_groups": self._groups_of[guest.id, "apart"],
            "node_relationships": sorted(pinned.union(*(rule["nodes"] for rule in rules))),
            "node_relationships_strict": all(pin.strict for pin in wished),
            **self._with_pressure(common.sizes(guest, self._inventory), guest, self._limits.guests),
        }

    def _groups(self) -> Document:
        together: dict[str, list[str]] = defaultdict(list)
        apart: dict[str, list[str]] = defaultdict(list)
        for name, guest in self._guests.items():
            for group in self._groups_of[guest.id, "together"] or [str(uuid5(NAMESPACE_OID, guest.id))]:
                together[group].append(name)
            for group in self._groups_of[guest.id, "apart"]:
                apart[group].append(name)
        return {
            "affinity": {group: _members(names) | self._sums(names) for group, names in together.items()},
            "anti_affinity": {group: _members(names) | self._places(names) for group, names in apart.items()},
            "maintenance": [
                name for name, guest in self._guests.items() if self._nodes[guest.node].state == "maintenance"
            ],
        }

    def _sums(self, names: list[str]) -> Document:
        sizes = [common.sizes(self._guests[name], self._inventory) for name in names]
        return self._shaped(
            {
                resource: {key: _sum([each[resource][key] for each in sizes]) for key in ("total", "used")}
                for resource in RESOURCES
            }
        )

    def _places(self, names: list[str]) -> Document:
        return {"used_nodes": sorted({self._after.workload_by_id[self._guests[n].id].node for n in names})}

    def _with_pressure(
        self, figures: Document, subject: Node | Workload, limits: Mapping[str, Limits]
    ) -> Document:
        for resource, figure in figures.items():
            pressure = pressure_on(subject, resource)
            for key in ("some", "full", "some_spikes", "full_spikes"):
                figure[f"pressure_{key}_percent"] = getattr(pressure, key, None)
            figure["pressure_hot"] = is_hot(pressure, limits.get(resource))
        return {
            "pressure_hot": any(each["pressure_hot"] for each in figures.values()),
            **self._shaped(figures),
        }

    def _shaped(self, figures: Document) -> Document:
        """The two shapes share no key, so a file that suits both releases gets both."""
        flat = {
            f"{resource}_{key}": value for resource in figures for key, value in figures[resource].items()
        }
        return {"proxlb-1.1": flat, "proxlb-yaml": figures | flat}.get(self._generation, figures)


def _ha_rule(row: Row) -> Document:
    return {
        "rule": row.get("rule"),
        "type": "anti-affinity" if row.get("affinity") == "negative" else "affinity",
        "nodes": [entry.partition(":")[0] for entry in words(row.get("nodes"))],
        "members": [int(vmid) for sid in words(row.get("resources")) if (vmid := vmid_of(sid)).isdecimal()],
    }


def _members(names: list[str]) -> Document:
    return {"guests": names, "counter": len(names)}


def _percent(part: float | None, total: float) -> float | None:
    return 100 * part / total if part is not None and total else None


def _sum(amounts: list[float | None]) -> float | None:
    return None if None in amounts else sum(filter(None, amounts))

"""Ceilings for test clusters, and a judge of them that shares no logic with the planner."""

from dataclasses import replace

from trimtab.model.snapshot import Ceilings

ROUNDING = 1 + 1e-9


def with_ceilings(snapshot):
    """As the reader of Proxmox VE writes them."""

    def ceilings(size):
        optional = {name: 0.9 * amount for name, amount in size.items()}
        return Ceilings(
            optional=optional, drain={"memory": 0.95 * size["memory"]}, overcommitted_above=size["memory"]
        )

    return replace(snapshot, nodes=tuple(replace(n, ceilings=ceilings(n.capacity)) for n in snapshot.nodes))


def overfilled(snapshot, plan, drained=(), *, optional=90, needed=95):
    """The moves that take their target above its ceiling, with all of their wave under way."""
    where, found = {each.id: each.node for each in snapshot.workloads}, []
    for wave in plan.waves:
        arriving = {move.workload: move.target for move in wave}
        for move in wave:
            workload, target = snapshot.workload_by_id[move.workload], snapshot.node_by_name[move.target]
            for_drain = workload.node in drained or (drained and move.purpose == "make-room")
            present = [w for w in snapshot.workloads if target.name in (where[w.id], arriving.get(w.id))]
            for name, percent in (
                {"memory": needed} if for_drain else {"memory": optional, "cpu": optional}
            ).items():
                held = (target.overhead.get(name) or 0) + sum(each.used[name] for each in present)
                if workload.used[name] and held > target.capacity[name] * percent / 100 * ROUNDING:
                    found.append((move, name))
        where |= arriving
    return found


def overcommitted(snapshot):
    return {
        node.name
        for node in snapshot.nodes
        if node.state != "offline"
        and sum(w.assigned["memory"] for w in snapshot.workloads if w.node == node.name)
        > node.capacity["memory"]
    }

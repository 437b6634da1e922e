"""How messages name our settings to someone whose file is ProxLB's."""

from collections.abc import Mapping

# The file's own key for each setting. A setting that is not here can be made only in a file of ours.
YAML_KEYS = {
    "balance.mode": "balancing.mode",
    "balance.pressure": "balancing.psi",
    "balance.repair_pins": "balancing.enforce_pinning",
    "balance.tolerance": "balancing.balanciness",
    "daemon.master_only": "service.enable_ha",
    "daemon.observe_only": "-d",
    "guests.ignore": "balancing.ignore_guests",
    "guests.move_containers": "balancing.balance_types",
    "guests.move_vms": "balancing.balance_types",
    "guests.pools": "balancing.pools",
    "moves.enabled": "balancing.enable",
    "moves.live": "balancing.live",
    "moves.local_disks": "balancing.with_local_disks",
    "nodes.ignore": "proxmox_cluster.ignore_nodes",
    "nodes.maintenance": "proxmox_cluster.maintenance_nodes",
    "nodes.maintenance_windows": "proxmox_cluster.maintenance_nodes_schedule",
    "nodes.reserve": "balancing.node_resource_reserve",
}
# Where the file also has other values for it: the whole advice.
YAML_ADVICE = {
    "daemon.observe_only": "start without -d",
    "guests.move_containers": "add ct to balancing.balance_types",
    "guests.move_vms": "add vm to balancing.balance_types",
    "moves.large_disk": "set balancing.with_local_disks: true",
}


def ini_keys(section: str) -> Mapping[str, str]:
    return {
        "balance.mode": f"[{section}] mode",
        "balance.tolerance": f"[{section}] balanciness",
        "daemon.master_only": "[service] master_only",
        "daemon.observe_only": "-d",
        "guests.ignore": f"[{section}] ignore_vms",
        "guests.move_containers": f"[{section}] type or enable",
        "guests.move_vms": f"[{section}] type or enable",
        "nodes.ignore": f"[{section}] ignore_nodes",
        "nodes.maintenance": f"[{section}] maintenance_nodes",
        "storage.tolerance": "[storage_balancing] balanciness",
    }


def ini_advice(section: str) -> Mapping[str, str]:
    both = f"set type: all and enable: 1 under [{section}]"
    return {
        "daemon.observe_only": "start without -d",
        "guests.move_containers": both,
        "guests.move_vms": both,
    }

"""A small company's cluster, to play with."""

from trimtab.simulation.cluster import GIB, BackupJob, Cluster, Guest, Node, Pool
from trimtab.simulation.ha_config import HaResource

SET_UP_SECONDS = 5

# By node: VMID, name, vCPUs, GiB assigned, GiB used, cores used.
WORKING = {
    "pve1": [
        (100, "postgres-1", 8, 32, 26, 3.1),
        (101, "postgres-2", 8, 32, 22, 1.9),
        (102, "gitlab", 8, 16, 14, 2.2),
        (103, "elastic-1", 4, 16, 15, 1.7),
        (104, "web-1", 4, 8, 5.5, 1.2),
        (105, "web-2", 4, 8, 5, 1.1),
        (106, "ci-runner-1", 8, 12, 9, 4.6),
        (107, "keycloak", 2, 4, 3, 0.3),
        (108, "rabbitmq", 2, 4, 2.5, 0.4),
        (109, "licence-server", 2, 4, 2, 0.1),
        (110, "nextcloud", 4, 8, 6.5, 0.6),
    ],
    "pve2": [
        (111, "erp-app", 4, 16, 12, 1.4),
        (112, "erp-cache", 2, 4, 3.5, 0.2),
        (113, "elastic-2", 4, 16, 14.5, 1.6),
        (114, "prometheus", 4, 16, 11, 0.9),
        (115, "mail", 4, 8, 6, 0.5),
        (116, "ci-runner-2", 8, 12, 8.5, 3.8),
        (117, "windows-ad", 4, 8, 7, 0.4),
        (118, "file-server", 4, 16, 13, 0.3),
    ],
    "pve3": [
        (119, "grafana", 2, 4, 1.5, 0.2),
        (120, "wiki", 2, 4, 2.5, 0.1),
        (121, "staging", 4, 16, 10, 0.7),
        (122, "vpn", 2, 2, 1, 0.2),
    ],
    "pve4": [
        (123, "haproxy", 2, 4, 2, 0.5),
        (124, "registry", 2, 8, 4.5, 0.2),
        (125, "analytics", 8, 24, 17, 2.4),
        (126, "web-3", 4, 8, 5, 1.0),
    ],
}
TAGS = {
    100: "plb_anti_affinity_postgres",
    101: "plb_anti_affinity_postgres",
    109: "plb_pin_pve1",
    111: "plb_affinity_erp",
    112: "plb_affinity_erp",
}
HA_GUEST = 123
DRAINABLE_NODE = "pve4"
TEMPLATE, WORKER_POOL = 9000, "workers"
WORKER_POLICY = """\
stack: sample
data:
  constants:
    m_dryrun: [k8s]  # there is no Kubernetes, so no VM is drained or healed
scaling:
  nodes:
    - name: worker
      orchestrator: proxmox
      min_instances: 3
      max_instances: 3
"""


def sample_cluster(version: str = "9.2") -> Cluster:
    """pve1 is nearly full and holds both databases, which should be apart. pve4 can be emptied."""
    cluster = Cluster(name="sample")
    for node, guests in WORKING.items():
        cluster.add(_node(node, version))
        for vmid, name, vcpus, assigned, used, cores in guests:
            guest = Guest(vmid, node, name, vcpus=vcpus, memory=assigned * GIB, memory_used=used * GIB)
            guest.cpu_used, guest.migration_seconds = cores, SET_UP_SECONDS + used
            cluster.add(guest)
    for vmid, tag in TAGS.items():
        cluster.guests[vmid].tags.append(tag)
    cluster.ha[HA_GUEST] = HaResource()
    return cluster.add(
        Guest(200, "pve4", "dns", kind="lxc", vcpus=1, memory=GIB, memory_used=GIB / 4, cpu_used=0.05),
        Guest(300, "pve4", "old-intranet", running=False, migration_seconds=2),
        Guest(TEMPLATE, "pve4", "debian-13-template", template=True, migration_seconds=2),
        BackupJob("nightly", enabled=False),  # or the demo would differ with the time of day
    )


def add_empty_nodes(cluster: Cluster, count: int) -> None:
    """They are like the sample's, and go on with its numbers."""
    version = cluster.nodes[DRAINABLE_NODE].version
    for _ in range(count):
        cluster.add(_node(f"pve{len(cluster.nodes) + 1}", version))


def prepare_for_workers(cluster: Cluster) -> None:
    """What the orchestrator `proxmox` needs: a template with a cloud-init drive and a vmgenid, and a pool."""
    cluster.guests[TEMPLATE].config["ide2"] = f"shared:vm-{TEMPLATE}-cloudinit,media=cdrom"
    cluster.guests[TEMPLATE].config["vmgenid"] = "5a3c1e00-0000-4000-8000-000000009000"
    cluster.add(Pool(WORKER_POOL))


def _node(name: str, version: str) -> Node:
    return Node(name, memory=128 * GIB, version=version, memory_overhead=3 * GIB, cpu_overhead=0.3)

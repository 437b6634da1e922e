"""Why QEMU does not start on a node: it lacks a CPU feature, or memory for hugepages."""

from collections.abc import Iterator

from trimtab.simulation.cluster import Cluster, Guest, Node
from trimtab.simulation.guest_config import cpu_type_of, options_of
from trimtab.simulation.statistics import amount, state_of

# One feature that each model brought, by the start of its name.
FEATURE_OF = {
    "x86-64-v3": "avx2",
    "x86-64-v4": "avx512f",
    "Haswell": "avx2",
    "Broadwell": "adx",
    "Skylake-Server": "avx512f",
    "Cascadelake-Server": "avx512_vnni",
    "Icelake-Server": "avx512_vbmi2",
    "SapphireRapids": "amx_tile",
    "EPYC-Rome": "clwb",
    "EPYC-Milan": "pku",
    "EPYC-Genoa": "avx512f",
}


def qemu_failures(cluster: Cluster, guest: Guest, node: Node) -> Iterator[str]:
    if (model := cpu_type_of(guest)) != "host":  # any other is started with `enforce`
        flags = options_of(guest.config.get("cpu", "")).get("flags", "").split(";")
        wanted = {feature for name, feature in FEATURE_OF.items() if model.startswith(name)}
        wanted |= {name for name in ("aes", "pcid", "pdpe1gb") if f"+{name}" in flags}
        if wanted - set(node.cpu_flags.split()):
            yield "kvm: Host doesn't support requested features"
    if guest.config.get("hugepages"):
        others = (one for one in cluster.guests_on(node.name) if one.running and one is not guest)
        used = amount(node.memory_overhead, 0) + sum(state_of(one).host_memory(0) for one in others)
        if used + guest.memory > node.memory:
            yield "start failed: hugepage allocation failed"

"""What a VM's CPU model needs of a node."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import GuestPin
from trimtab.model.snapshot import Pin
from trimtab.platforms.proxmox.api_values import Row, options

FLAGS_OF_TYPE = {
    "x86-64-v2": {"sse4_2", "popcnt"},
    "x86-64-v2-AES": {"sse4_2", "popcnt", "aes"},
    "x86-64-v3": {"aes", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"},
    "x86-64-v4": {"aes", "avx2", "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


class HostCpu(Protocol):
    """What a node says of its processor."""

    @property
    def cpu_vendor(self) -> str: ...

    @property
    def cpu_flags(self) -> frozenset[str]: ...


@dataclass(frozen=True, slots=True)
class VirtualCpu:
    """The processor that a VM is given. The default needs nothing of a node."""

    model: str = ""


def virtual_cpu(config: Row) -> VirtualCpu:
    return VirtualCpu(options(config.get("cpu", ""), "cputype").get("cputype", ""))


def cpu_pins(cpu: VirtualCpu, node: str, hosts: Mapping[str, HostCpu], *, live: bool) -> Iterator[Pin]:
    if not live:
        return
    source, as_host = hosts[node], cpu.model in ("host", "max")
    nodes = tuple(name for name, host in hosts.items() if host.cpu_vendor == source.cpu_vendor)
    reason = Cause(GuestPin.NEEDS_CPU_VENDOR, nodes=nodes, vendor=source.cpu_vendor or None)
    yield Pin(nodes=nodes, reason=reason, name="cpu-type" if as_host else "cpu-vendor")
    flags = source.cpu_flags if as_host else source.cpu_flags & FLAGS_OF_TYPE.get(cpu.model, set())
    nodes = tuple(name for name, host in hosts.items() if host.cpu_flags >= flags)
    reason = Cause(GuestPin.NEEDS_CPU_FLAGS, nodes=nodes, cpu_type=cpu.model)
    yield Pin(nodes=nodes, reason=reason, name="cpu-type" if as_host else "")

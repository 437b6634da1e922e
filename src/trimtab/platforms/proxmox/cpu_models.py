"""What a VM's CPU model needs of a node. Proxmox does not check it: QEMU then fails to start on the target.

Features go by their names in /proc/cpuinfo, less those that every 64-bit CPU has or that KVM emulates.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import GuestPin
from trimtab.model.snapshot import Pin
from trimtab.platforms.proxmox.api_values import Row, flag, options, words

PASSES_HOST_CPU = ("host", "max")
DEFAULT_MODEL = "kvm64"
FEATURELESS = "486 pentium pentium2 pentium3 coreduo kvm32 kvm64 qemu32 qemu64 Opteron_G1"

# Each model with the one that it extends, and what it adds. GraniteRapids and the Forests are missing on
# purpose: Linux hides what sets them apart, so they are held to all that it does show.
MODELS = {
    **dict.fromkeys(words(FEATURELESS), ("", "")),
    "x86-64-v2": ("", "pni ssse3 sse4_1 sse4_2 popcnt"),
    "x86-64-v2-AES": ("x86-64-v2", "aes"),
    "x86-64-v3": ("x86-64-v2-AES", "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave"),
    "x86-64-v4": ("x86-64-v3", "avx512f avx512bw avx512cd avx512dq avx512vl"),
    "core2duo": ("", "ssse3 cx16"),
    "Conroe": ("", "ssse3"),
    "Penryn": ("Conroe", "cx16 sse4_1"),
    "Nehalem": ("Penryn", "sse4_2 popcnt"),
    "Westmere": ("Nehalem", "aes pclmulqdq"),
    "SandyBridge": ("Westmere", "avx xsave xsaveopt rdtscp"),
    "IvyBridge": ("SandyBridge", "erms f16c fsgsbase rdrand smep"),
    "Haswell": ("IvyBridge", "avx2 bmi1 bmi2 fma abm movbe pcid invpcid hle rtm"),
    "Broadwell": ("Haswell", "3dnowprefetch adx rdseed smap"),
    "KnightsMill": (
        "IvyBridge",
        "avx2 bmi1 bmi2 fma abm movbe 3dnowprefetch adx rdseed pdpe1gb avx512f avx512cd avx512er avx512pf "
        "avx512_4vnniw avx512_4fmaps avx512_vpopcntdq",
    ),
    "Skylake-Client": ("Broadwell", "xsavec xgetbv1"),
    "Skylake-Server": ("Skylake-Client", "pdpe1gb clwb pku avx512f avx512bw avx512cd avx512dq avx512vl"),
    "Cascadelake-Server": ("Skylake-Server", "avx512_vnni clflushopt ibrs ssbd"),
    "Cooperlake": ("Cascadelake-Server", "avx512_bf16 stibp ibrs_enhanced"),
    "Icelake-Server": (
        "Cascadelake-Server",
        "avx512vbmi avx512_vbmi2 avx512_bitalg avx512_vpopcntdq gfni vaes vpclmulqdq la57 wbnoinvd",
    ),
    "SapphireRapids": (
        "Icelake-Server",
        "sha_ni avx512ifma rdpid fsrm xsaves ibrs_enhanced avx_vnni avx512_bf16 avx512_fp16 amx_tile "
        "amx_int8 amx_bf16 serialize tsxldtrk bus_lock_detect",
    ),
    "athlon": ("", "mmxext 3dnow 3dnowext"),
    "phenom": ("athlon", "cx16 popcnt abm sse4a fxsr_opt pdpe1gb rdtscp"),
    "Opteron_G2": ("", "cx16"),
    "Opteron_G3": ("Opteron_G2", "abm misalignsse popcnt sse4a rdtscp"),
    "Opteron_G4": (
        "Opteron_G3",
        "ssse3 sse4_1 sse4_2 aes pclmulqdq avx xsave pdpe1gb 3dnowprefetch fma4 xop",
    ),
    "Opteron_G5": ("Opteron_G4", "f16c fma tbm"),
    "EPYC": (
        "x86-64-v3",
        "cx16 pclmulqdq rdtscp pdpe1gb 3dnowprefetch misalignsse sse4a mmxext fxsr_opt cr8_legacy osvw adx "
        "clflushopt fsgsbase rdrand rdseed sha_ni smap smep xsaveopt xsavec xgetbv1",
    ),
    "EPYC-Rome": ("EPYC", "clwb clzero ibpb stibp perfctr_core rdpid wbnoinvd xsaveerptr"),
    "EPYC-Milan": ("EPYC-Rome", "erms fsrm ibrs ssbd pcid invpcid pku xsaves"),
    "EPYC-Genoa": (
        "EPYC-Milan",
        "vaes vpclmulqdq gfni la57 avx512f avx512bw avx512cd avx512dq avx512vl avx512ifma avx512vbmi "
        "avx512_vbmi2 avx512_vnni avx512_bitalg avx512_vpopcntdq avx512_bf16",
    ),
    "EPYC-Turin": ("EPYC-Genoa", "avx_vnni avx512_vp2intersect movdiri movdir64b"),
}
# What a version adds to the one before it. A leading minus takes away.
VERSIONS = {
    "Skylake-Client": {2: "ibrs", 3: "-hle -rtm", 4: "xsaves"},
    "Skylake-Server": {2: "ibrs", 3: "-hle -rtm", 4: "", 5: "xsaves"},
    "Cascadelake-Server": {2: "ibrs_enhanced", 3: "-hle -rtm", 4: "", 5: "xsaves"},
    "Cooperlake": {2: "xsaves"},
    "Icelake-Server": {
        2: "-hle -rtm",
        3: "ibrs_enhanced",
        4: "sha_ni avx512ifma rdpid fsrm",
        5: "xsaves",
        6: "",
        7: "hle rtm",
    },
    "SapphireRapids": {2: "", 3: "cldemote movdiri movdir64b", 4: ""},
    "EPYC": {2: "ibpb", 3: "perfctr_core clzero xsaveerptr xsaves", 4: "", 5: ""},
    "EPYC-Rome": {2: "ibrs ssbd", 3: "", 4: "", 5: ""},
    "EPYC-Milan": {2: "vaes vpclmulqdq", 3: ""},
    "EPYC-Genoa": {2: ""},
}
SUFFIXES = {"noTSX": "-hle -rtm", "IBRS": "ibrs", "IBPB": "ibpb"}
MODEL_NAME = re.compile(r"(.*?)((?:-(?:noTSX|IBRS|IBPB))*)(?:-v(\d{1,3}))?")

# Of the flags that a VM's config may set. The others show in no host's list.
FEATURES_OF_FLAG = {
    "aes": "aes",
    "pcid": "pcid",
    "pdpe1gb": "pdpe1gb",
    "md-clear": "md_clear",
    "spec-ctrl": "ibrs",
    "ibpb": "ibpb",
    "ssbd": "ssbd",
    "amd-ssbd": "ssbd",
    "virt-ssbd": "ssbd",
    "nested-virt": "vmx svm",
    "hv-evmcs": "vmx",
}
ONLY_ADDING = ("amd-ssbd", "virt-ssbd", "hv-evmcs")  # without them a guest may still use the feature

# Listed for a host, but never handed to a guest: the kernel's own notes, power management, monitoring,
# cache control, memory encryption and the workings of virtualisation.
HOST_ONLY = re.compile(
    r"constant_tsc|nonstop_tsc.*|tsc_known_freq|tsc_reliable|art|rep_good|nopl|xtopology|cpuid.*|extd_apicid"
    r"|amd_dcm|pti|invpcid_single|eagerfpu|hypervisor|split_lock_detect|user_shstk|ht|monitor|mwaitx"
    r"|aperfmperf|rapl|epb|est|tm2?|acpi|pbe|dtherm|ida|pln|pts|hwp.*|hfi|hw_pstate|cpb|cppc|irperf|rdpru"
    r"|dts|dtes64|ds_cpl|xtpr|dca|sdbg|pebs|bts|intel_pt|ibs|brs|amd_lbr.*|bpext|perfctr_(nb|llc)|smca|wdt"
    r"|rdt_a|cat_l[23]|cdp_l[23]|mba|cqm.*|(intel|amd)_ppin|smx|skinit|extapic|sme|sev.*|tme|pconfig"
    r"|tdx_host_platform|debug_swap|tpr_shadow|flexpriority|(x2)?avic|decodeassists"
)


class HostCpu(Protocol):
    """What a node says of its processor."""

    @property
    def cpu_vendor(self) -> str: ...

    @property
    def cpu_flags(self) -> frozenset[str]: ...


@dataclass(frozen=True, slots=True)
class VirtualCpu:
    """The processor that a VM is given. One without a model needs nothing of a node."""

    model: str = ""
    flags: tuple[str, ...] = ()  # such as +aes


def virtual_cpu(config: Row) -> VirtualCpu:
    if not flag(config.get("kvm", 1)):  # it is emulated
        return VirtualCpu()
    if own := re.findall(r"(?:^|\s)--?cpu\s+['\"]?([^\s,'\"]+)", str(config.get("args", ""))):
        return VirtualCpu(own[-1] if own[-1] in PASSES_HOST_CPU else f"args:{own[-1]}")  # QEMU takes the last
    given = options(config.get("cpu", ""), "cputype")
    return VirtualCpu(given.get("cputype") or DEFAULT_MODEL, tuple(words(given.get("flags"))))


def cpu_pins(cpu: VirtualCpu, node: str, hosts: Mapping[str, HostCpu], *, live: bool) -> Iterator[Pin]:
    """A stopped VM migrates anywhere, so it only prefers the nodes where it could start.

    A pin with a name rests on a guess, and may be relaxed.
    """
    if not cpu.model or (cpu.model in PASSES_HOST_CPU and not live):
        return
    source, known = hosts[node], model_features(cpu.model)
    if live:
        nodes = tuple(name for name, host in hosts.items() if host.cpu_vendor == source.cpu_vendor)
        reason = Cause(GuestPin.NEEDS_CPU_VENDOR, nodes=nodes, vendor=source.cpu_vendor or None)
        yield Pin(nodes=nodes, reason=reason, name="cpu-type" if known is None else "cpu-vendor")
    # What its own node does not list is hidden by Linux there, or not needed after all.
    needed = source.cpu_flags & _changed(
        _guest_features(source.cpu_flags) if known is None else known, _flag_changes(cpu.flags)
    )
    nodes = tuple(name for name, host in hosts.items() if host.cpu_flags >= needed)
    reason = Cause(GuestPin.NEEDS_CPU_FLAGS, nodes=nodes, cpu_type=cpu.model)
    yield Pin(nodes=nodes, reason=reason, strict=live, name="cpu-type" if known is None else "")


@lru_cache(256)
def model_features(name: str) -> frozenset[str] | None:
    """None for a model that may have any feature of its host: `host`, a custom or an unknown one."""
    if name in MODELS:
        parent, added = MODELS[name]
        return frozenset(words(added)) | (model_features(parent) or frozenset())
    # Proxmox starts the client model, which never existed, as the server one.
    parts = MODEL_NAME.fullmatch(name.replace("Icelake-Client", "Icelake-Server"))
    if not parts or parts[1] not in MODELS:
        return None
    versions, version = VERSIONS.get(parts[1], {}), int(parts[3] or 1)
    if version != 1 and version not in versions:
        return None
    changes = [text for number, text in versions.items() if number <= version]
    changes += [SUFFIXES[suffix] for suffix in parts[2].split("-") if suffix]
    if name == "Cascadelake-Server-noTSX":  # another name of its third version
        changes.append(versions[2])
    return _changed(model_features(parts[1]) or frozenset(), words(" ".join(changes)))


@lru_cache(256)
def _guest_features(host_flags: frozenset[str]) -> frozenset[str]:
    return frozenset(name for name in host_flags if not HOST_ONLY.fullmatch(name))


def _flag_changes(flags: tuple[str, ...]) -> list[str]:
    return [
        feature if written[0] == "+" else f"-{feature}"
        for written in flags
        if written[0] == "+" or written[1:] not in ONLY_ADDING
        for feature in words(FEATURES_OF_FLAG.get(written[1:]))
    ]


def _changed(features: frozenset[str], changes: list[str]) -> frozenset[str]:
    for change in changes:
        features = features - {change[1:]} if change[0] == "-" else features | {change}
    return features

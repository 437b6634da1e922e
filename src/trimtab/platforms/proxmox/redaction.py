"""What a bundle keeps of Proxmox VE's replies: numbers, and the texts that are listed here.

A reader that begins to use another text needs an entry here, or a replay would plan differently.
"""

import json
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any
from urllib.parse import parse_qsl, urlencode

from trimtab.planning.new_guest.spread import GROUP_TAG
from trimtab.planning.user_rules.tags import is_unknown, rule_of_tag
from trimtab.platforms.proxmox.api_values import Row, options, words
from trimtab.platforms.proxmox.backups import vzdump_arguments
from trimtab.platforms.proxmox.ceph_redaction import CephRedaction
from trimtab.platforms.proxmox.guest_config import STOCK_PROFILE
from trimtab.platforms.proxmox.pool_records import HA_PREFIX, PARENT_POOL, POWER_PREFIX, POWER_RECORD, PREFIX
from trimtab.platforms.proxmox.reading import host_in
from trimtab.platforms.recording.disguise import (
    REMOVED,
    WORD,
    Disguise,
    Shape,
    as_they_are,
    pick,
    plain,
    word_set,
)

Convert = Callable[[str], str]

PLAIN = word_set(
    "Algorithm State affinity arch cf content cpu current-kernel dow drivename family flags format ha "
    "hastate kversion level limit lock machine metric mode model ovs_type plugintype pveversion "
    "qmpstatus quorate quorum_votes release remove_job request_state running-machine running-qemu "
    "schedule starttime state timeframe type typefilter vendor version vmtype active mtu "
    "bridge_vids bridge_vlan_aware local_resources mapped-resources "
    "unavailable-resources ha-auto-rebalance history start iterations krbd snapshot-as-volume-chain "
    "shared enabled all disable strict restricted nofailback failback auto-rebalance propagate "
    "repeat-missed live-migration-capable action scope service"
) | {"Last poll call"}
NAMES = word_set(
    "group rule iface zone vnet vgname thinpool tokenid parent snapshot referenced_in_snapshot "
    "unavailable_storages bridge_ports"
)
NODES = word_set("node master_node maintenance_node source target allowed_nodes allowed-nodes check-node")
SECTIONS = word_set(
    "data cpuinfo memory swap ksm rootfs current-kernel manager_status disarm quorum ha crs migration "
    "local_disks not_allowed_nodes"
)
BY_NODE = word_set("node_status node_request lrm_status not_allowed_nodes not-allowed-nodes")
SENSITIVE = re.compile("pass|secret|key|token|desc|comment|note|fingerprint")  # even as a number
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")
NUMERIC = re.compile(
    r"pressure.*|mem.*|max.*|cpu.*|swap|disk|uptime|total|used|avail.*|size|value|time.*|next-run|vmid|guest"
)

CONFIG_PLAIN = re.compile(
    r"memory|balloon|swap|cores|sockets|vcpus|cpulimit|numa\d*|affinity|hugepages|allow-ksm|kvm|machine|vga|bios|ostype"
    r"|arch|agent|onboot|startup|protection|template|lock|unprivileged|snaptime|snapstate|amd-sev|intel-tdx|scsihw"
)
CONFIG_VOLUME = re.compile(
    r"(ide|sata|scsi|virtio|efidisk|tpmstate|unused|mp)\d+|rootfs|vmstate|hookscript|cicustom"
)
CONFIG_DEVICE = re.compile(r"(hostpci|usb|serial|parallel|dev)\d*|hostusb|ivshmem")
OPTIONS_PLAIN = word_set(
    "size media shared replicate backup format aio cache ro iothread tag mtu mdev flags id "
    "trunks host-managed keepattrs idmap"
)
VOLUME_OPTIONS = ("", "volume", "file", "user", "network", "vendor", "meta")
VOLUME_WORDS = word_set(
    "vm base subvol basevol disk cloudinit state iso snippets vztmpl qcow2 vmdk raw none cdrom"
)
DEVICE_WORDS = word_set(
    "dev net tun fuse kmsg kvm null zero full random urandom spice socket usr lib modules"
)
BUS_ADDRESS = re.compile(r"[0-9a-fA-F:.;-]+")
VZDUMP = re.compile(r"(INFO: starting new backup job: vzdump) (.*)")
NAME_IN_PATH = re.compile(r"(/(?:nodes|storage|snapshot|pci|backup|rules)/)([^/]+)")


class ProxmoxRedaction:
    """Rewrites requests and replies for a bundle."""

    def __init__(self, disguise: Disguise) -> None:
        self._disguise, self._name, self._text = disguise, disguise.name, disguise.text
        self._ceph = CephRedaction(disguise)
        node = partial(disguise.name, kind="node")
        self._texts: dict[str, Convert] = {
            **dict.fromkeys(PLAIN, plain),
            **dict.fromkeys(NAMES, disguise.name),
            **dict.fromkeys(NODES, node),
            **dict.fromkeys(("status", "exitstatus"), self._status),
            **dict.fromkeys(("user", "ugid"), self.login),
            **dict.fromkeys(("pool", "poolid"), self.pool),
            **dict.fromkeys(("cidr", "cidr6"), disguise.address),
            **dict.fromkeys(
                ("sid", "resources", "exclude", "vmid"),
                lambda text: text if re.fullmatch(r"(vm:|ct:|[\d, ;])*", text) else REMOVED,
            ),
            **dict.fromkeys(("ticket", "CSRFPreventionToken"), lambda text: REMOVED),
            "name": lambda text: text if text == "current" else disguise.name(text),
            "storage": partial(disguise.name, kind="storage"),
            "nodes": partial(re.sub, r"[^,:\s]+", lambda match: node(match[0])),
            "cmd": lambda text: text if text in ("migrate", "relocate", "stop") else node(text),
            "source": lambda text: text if text in ("all", "active", "archive") else node(text),
            "roleid": lambda text: text if text == "NoAccess" else disguise.name(text),
            **dict.fromkeys(("server", "portal"), self._server),
            "base": self._volume,
            "network": disguise.address,
            "migration": partial(self._options, {"network": disguise.address, "type": plain}),
            "crs": plain,
            "map": partial(self._options, {"node": node, "path": self._device}),
            "error": disguise.text,
            "id": self._id,
            "path": self._path,
            "tags": self._tags,
            "upid": self._upid,
            "volid": self._volume,
            "t": self._log_line,
        }

    def request(self, key: str) -> str:
        head, _, query = key.partition("?")
        head = NAME_IN_PATH.sub(lambda match: match[1] + self._name(match[2]), head)
        head = re.sub(r"UPID:[^/]+", lambda match: self._upid(match[0]), head)
        pairs = [(name, self._texts.get(name, _if_number)(value)) for name, value in parse_qsl(query, True)]
        return head + (f"?{urlencode(sorted(pairs))}" if pairs else "")

    def body(self, key: str, body: Row) -> Row:
        path, data = key.partition("?")[0], body.get("data")
        if path.endswith("/pending"):
            data = pick(self._pending, data)
        elif re.search(r"/(qemu|lxc)/\d+/(snapshot/[^/]+/)?config$", path):
            data = pick(lambda row: {name: self._setting(name, value) for name, value in row.items()}, data)
        elif re.match(r"GET /(cluster|nodes/[^/]+)/ceph/", path):
            data = self._ceph.data(path, data)
        elif path.endswith("/included_volumes"):
            data = pick({"children": {"id": plain, "name": partial(self._name, kind="guest")}}, data)
        elif path.endswith("/access/permissions"):
            data = pick(lambda row: {self._path(place): held for place, held in row.items()}, data)
        else:
            data = self._value("data", data)
        message = {"message": self._text(body["message"])} if "message" in body else {}
        return {
            "data": data,
            **message,
            **({"errors": self._errors(body["errors"])} if "errors" in body else {}),
        }

    def login(self, text: str) -> str:
        return text if text == "root@pam" else self._name(text, keep=("pam", "pve"))

    def pool(self, text: str) -> str:
        self._disguise.learn("pool", text)
        for prefix in (PREFIX, POWER_PREFIX):
            if text.startswith(prefix):
                return prefix + self._name(text.removeprefix(prefix))
        if text.startswith(HA_PREFIX):
            return HA_PREFIX + self._name(text.removeprefix(HA_PREFIX))
        return text if re.fullmatch(rf"{PARENT_POOL}(/lease-[a-z]+-\d+)?", text) else self._name(text)

    def tag(self, text: str) -> str:
        self._disguise.learn("tag", text)
        kept = len(GROUP_TAG) if text.startswith(GROUP_TAG) else _meaningful_length(text.lower())
        return text[:kept] + self._name(text[kept:])

    def _value(self, key: str, value: Any) -> Any:
        """Raises KeyError for what is to be left out."""
        if isinstance(value, list):
            return [self._value(key, item) for item in value]
        if isinstance(value, str):
            return value if NUMERIC.fullmatch(key) and NUMBER.fullmatch(value) else self._texts[key](value)
        if not isinstance(value, dict):
            if SENSITIVE.search(key):
                raise KeyError(key)
            return value
        if key == "referenced_in_snapshot":
            return {self._name(name): 1 for name in value}
        if key in BY_NODE or key == "service_status":
            convert = self._texts["sid" if key == "service_status" else "node"]
            return {
                convert(name): self._value("data" if isinstance(item, dict) else "state", item)
                for name, item in value.items()
            }
        if key not in SECTIONS:
            raise KeyError(key)
        return self._row(value)

    def _row(self, row: Row) -> Row:
        kept = {}
        for key, value in row.items():
            with suppress(KeyError):
                kept[key] = self._errors(value) if key == "errors" else self._value(key, value)
        if "vmid" in row:
            for name in (row["vmid"], row.get("name", "")):
                self._name(name, "guest")
        if str(row.get("poolid")).startswith(f"{PARENT_POOL}/lease-room-"):
            kept["comment"] = self._reservations(row.get("comment"))
        elif str(row.get("poolid")).startswith(f"{PARENT_POOL}/lease-"):
            kept["comment"] = self._disguise.claim(row.get("comment"))
        elif str(row.get("poolid")).startswith(POWER_PREFIX):
            kept["comment"] = _power_record(row.get("comment"))
        return kept

    def _reservations(self, text: object) -> str:
        guest: Shape = {
            "name": partial(self._name, kind="guest"),
            "size": as_they_are("memory cpu"),
            "tags": self.tag,
            "pool": self.pool,
            "group": self._name,
        }
        each: Shape = {"guest": guest, "host": self._texts["node"], "until": plain}
        with suppress(ValueError, TypeError, AttributeError):
            return json.dumps(pick({"format": plain, "reservations": each}, json.loads(str(text))))
        return ""

    def _errors(self, errors: object) -> object:
        if isinstance(errors, dict):
            return {self._text(name): self._text(said) for name, said in errors.items()}
        return errors and REMOVED

    def _pending(self, row: Row) -> Row:
        key = str(row.get("key"))
        values: Row = {name: self._setting(key, row[name]) for name in ("value", "pending") if name in row}
        return {"key": key, **values, **({"delete": row["delete"]} if "delete" in row else {})}

    def _setting(self, key: str, value: Any) -> Any:
        """Of a guest's config. Every key stays, as some count by being there."""
        text, name = str(value), self._name
        if CONFIG_PLAIN.fullmatch(key):
            return value
        if CONFIG_VOLUME.fullmatch(key):
            return self._options(dict.fromkeys(VOLUME_OPTIONS, self._volume), text)
        if CONFIG_DEVICE.fullmatch(key):
            return self._options({**dict.fromkeys(("", "host", "path"), self._device), "mapping": name}, text)
        if re.fullmatch(r"net\d+", key):
            return self._options(
                {"": plain, "model": plain, "bridge": name, "virtio": lambda address: "00:00:00:00:00:00"},
                text,
            )
        if re.fullmatch(r"virtiofs\d+", key):
            return self._options({"": name, "dirid": name}, text)
        match key:
            case "name" | "hostname":
                return name(text, "guest")
            case "parent" | "tags":
                return self._texts[key](text)
            case "cpu":
                return self._options({"": self._cpu_model, "cputype": self._cpu_model}, text)
            case "smbios1":
                return self._options({"uuid": name}, text)
            case "args" if models := re.findall(r"(?:^|\s)--?cpu\s+['\"]?([^\s,'\"]+)", text):
                return f"-cpu {self._cpu_model(models[-1])}"
            case "lxc" if isinstance(value, list):
                return [[pair[0], self._raw_setting(pair[0], str(pair[-1]))] for pair in value]
        return REMOVED

    def _raw_setting(self, key: str, value: str) -> str:
        is_stock = key == "lxc.apparmor.profile" and STOCK_PROFILE.fullmatch(value)
        if is_stock or key.startswith("lxc.cgroup2.cpuset."):
            return value
        is_host_path = key == "lxc.mount.entry" and value.startswith("/")
        return self._device(value.split()[0]) if is_host_path else REMOVED

    def _options(self, converts: dict[str, Convert], text: str) -> str:
        given = options(text).items()
        kept = (
            (key, converts.get(key, plain)(value))
            for key, value in given
            if key in converts or key in OPTIONS_PLAIN
        )
        return ",".join(f"{key}={value}" if key else value for key, value in kept)

    def _cpu_model(self, text: str) -> str:
        return f"custom-{self._name(text.removeprefix('custom-'))}" if text.startswith("custom-") else text

    def _volume(self, text: str) -> str:
        storage, colon, rest = text.partition(":")
        if text.startswith("/") or not colon:
            return self._name(text, keep=VOLUME_WORDS | DEVICE_WORDS)
        return f"{self._name(storage)}:{self._name(rest, keep=VOLUME_WORDS)}"

    def _server(self, text: str) -> str:
        """It is compared with the nodes' names and addresses."""
        address = self._disguise.address(host := host_in(text))
        return self._name(host.partition(".")[0]) if address == REMOVED else address.partition("/")[0]

    def _device(self, text: str) -> str:
        return text if BUS_ADDRESS.fullmatch(text) else self._name(text, keep=DEVICE_WORDS)

    def _id(self, text: str) -> str:
        if match := re.fullmatch(r"(/?(?:node|qemu|lxc|storage|pool)/)(.*)", text):
            return match[1] + (self.pool(match[2]) if "pool" in match[1] else self._name(match[2]))
        return text if re.fullmatch(r"[\d-]*", text) else self._name(text)

    def _path(self, text: str) -> str:
        """Of an ACL, or of a storage's folder."""
        if match := re.fullmatch(r"(/(?:access|mapping|nodes|pool|sdn|storage|vms)(?:/|$))(.*)", text):
            return match[1] + (self.pool(match[2]) if "pool" in match[1] else self._name(match[2]))
        return self._name(text)

    def _tags(self, text: str) -> str:
        return ";".join(map(self.tag, words(text)))

    def _status(self, text: str) -> str:
        """That of a failed task is its error."""
        return text if re.fullmatch(r"[a-z-]+|OK|RUNNING", text) else self._text(text)

    def _upid(self, text: str) -> str:
        if not (match := re.fullmatch(r"UPID:([^:]+):((?:[0-9A-F]+:){3}[\w-]+):([^:]*):(.+):", text)):
            return REMOVED
        return f"UPID:{self._name(match[1])}:{match[2]}:{self._name(match[3])}:{self.login(match[4])}:"

    def _log_line(self, text: str) -> str:
        if not (command := VZDUMP.match(text)):
            return self._text(text)
        try:
            kept, given = vzdump_arguments(command[2])
        except ValueError:
            return ""
        for option, value in given.items():
            if option in ("--pool", "--exclude", "--all", "--node", "--storage", "--mode"):
                kept += option, self._texts[option.removeprefix("--")](value)
        return f"{command[1]} {shlex.join(kept)}"


def _if_number(text: str) -> str:
    return text if NUMBER.fullmatch(text) else REMOVED


def _power_record(text: object) -> str:
    """Its proof is a digest of an address, which could be guessed from it."""
    with suppress(ValueError):
        record = POWER_RECORD.validate_json(str(text))
        return POWER_RECORD.dump_json(replace(record, proof=record.proof and REMOVED)).decode()
    return ""


@cache
def _meaningful_length(tag: str) -> int:
    """How much of its start a tag must keep, to be taken for the same kind of rule or of misspelling."""

    def meaning(text: str) -> object:
        rule = rule_of_tag(text)
        return is_unknown(text), rule and (rule.kind, rule.strict, bool(rule.resembles))

    return next(
        at for at in range(len(tag) + 1) if meaning(tag[:at] + WORD.sub("n000", tag[at:])) == meaning(tag)
    )

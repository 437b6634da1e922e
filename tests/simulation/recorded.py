"""The clusters of Proxmox's recordings, built in the simulator from what their API answered."""

from functools import cache

from tests.support.data import data_json
from tests.support.simulated import Simulated
from trimtab.simulation.cluster import (
    TOKEN_ID,
    TOKEN_SECRET,
    BackupJob,
    Bridge,
    Cluster,
    Guest,
    Mapping,
    Node,
    Pool,
    Replication,
    Storage,
    Token,
    User,
)
from trimtab.simulation.guest_config import config_of, options_of
from trimtab.simulation.ha_config import HaGroup, HaResource, NodeAffinity

LOGIN = "trimtab@pve"


@cache
def recording(name):
    return data_json(f"pve-recordings/{name}.json")


class Recorded(Simulated):
    """`pve8` or `pve9`. `http` asks with the privileges of the recording's token."""

    def __init__(self, name):
        self.replies = recording(name)["replies"]
        self._for_administrators = recording(name)["replies_to_an_administrator"]
        names = sorted(row["node"] for row in self._data("/nodes"))
        cluster = Cluster(storages={}, ha_refuses_worse_nodes=False).add(
            *(Node(node, version=self._data("/version")["release"], bridges=set()) for node in names),
            *(bridge for node in names for bridge in self._bridges(node)),
            *self._vnets(),
            *map(self._storage, self._data("/storage")),
            *map(self._guest, self._data("/cluster/resources?type=vm")),
            *self._mappings(),
            *self._ha_rules(),
            *(Pool(row["poolid"], row["comment"]) for row in self._data("/pools")),
            *(Replication(row["guest"], row["target"]) for row in self._data("/cluster/replication")),
            *map(self._backup_job, self._data("/cluster/backup")),
            self._user(),
        )
        for row in self._data("/cluster/ha/resources"):
            cluster.ha[int(row["sid"][3:])] = HaResource(row["state"], row.get("group"))
        super().__init__(cluster)
        self.http = self.client({"Authorization": f"PVEAPIToken={LOGIN}!{TOKEN_ID}={TOKEN_SECRET}"})

    def _data(self, path):
        request = f"GET {path}"
        reply = self._for_administrators.get(request) or self.replies.get(request, {})
        return reply.get("data") or []

    def _user(self):
        privileges = set(self._data("/access/permissions?path=%2F")["/"])
        return User(LOGIN, privileges={"/": privileges}, tokens={TOKEN_ID: Token(TOKEN_SECRET)})

    def _bridges(self, node):
        for row in self._data(f"/nodes/{node}/network?type=any_local_bridge"):
            ports, ovs = row.get("bridge_ports", ""), row["type"] == "OVSBridge"
            yield Bridge(row["iface"], {node}, active="active" in row, ports=ports, ovs=ovs)

    def _vnets(self):
        zones = {row["zone"]: set(row["nodes"].split(",")) for row in self._data("/cluster/sdn/zones")}
        for row in self._data("/cluster/sdn/vnets"):
            yield Bridge(row["vnet"], zones[row["zone"]], zone=row["zone"])

    def _storage(self, row):
        storage = Storage(row["storage"], row["type"], shared="shared" in row, content=row["content"])
        for node in self._data("/nodes"):
            listed = self._data(f"/nodes/{node['node']}/storage/{storage.name}/content")
            files = {one["volid"].partition(":")[2]: one["size"] for one in listed if "vmid" not in one}
            storage.files_on[node["node"]] = files
        return storage

    def _guest(self, row):
        path = f"/nodes/{row['node']}/{row['id']}"
        guest = Guest(row["vmid"], row["node"], row["name"], row["type"], row["status"] == "running")
        guest.template, guest.pool, guest.memory = bool(row["template"]), row.get("pool"), row["maxmem"]
        guest.tags = row["tags"].split(";") if "tags" in row else []
        guest.config = dict.fromkeys(config_of(guest)) | self._data(f"{path}/config?current=1")
        del guest.config["digest"]
        guest.pending = {
            one["key"]: one["pending"] for one in self._data(f"{path}/pending") if "pending" in one
        }
        guest.snapshots = {
            name: dict.fromkeys(guest.config) | self._data(f"{path}/snapshot/{name}/config")
            for one in self._data(f"{path}/snapshot")
            if (name := one["name"]) != "current"
        }
        return guest

    def _mappings(self):
        for kind in ("pci", "usb", "dir"):
            for row in self._data(f"/cluster/mapping/{kind}"):
                yield Mapping(row["id"], {options_of(entry)["node"] for entry in row["map"]}, kind)

    def _ha_rules(self):
        for row in self._data("/cluster/ha/groups"):
            yield HaGroup(row["group"], _priorities(row["nodes"]))
        for row in self._data("/cluster/ha/rules"):
            vmids = [int(sid[3:]) for sid in row["resources"].split(",")]
            yield NodeAffinity(row["rule"], vmids, _priorities(row["nodes"]))

    def _backup_job(self, row):
        vmids = [int(vmid) for vmid in row["vmid"].split(",")] if "vmid" in row else None
        return BackupJob(row["id"], row["schedule"], vmids, pool=row.get("pool"), storage=row["storage"])


def _priorities(text):
    return {node: int(rank) for node, _, rank in (entry.partition(":") for entry in text.split(","))}

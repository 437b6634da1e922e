"""Proxmox's Ceph routes, put together from Ceph's own replies as Proxmox does it."""


def osd_tree(usage, osdmap):
    """From `osd df tree` and `osd dump`."""
    entries = {one["id"]: one for one in usage["nodes"]}
    serving = {one["osd"]: one["in"] for one in osdmap["osds"]}

    def branch(entry):
        row = {key: entry[key] for key in ("id", "name", "type", "status", "device_class") if key in entry}
        if entry["id"] in serving:
            return row | {"in": serving[entry["id"]]}
        return row | {"children": [branch(entries[key]) for key in entry.get("children", ())]}

    below = {key for one in entries.values() for key in one.get("children", ())}
    roots = [branch(one) for key, one in entries.items() if key not in below]
    return {"root": {"children": roots}, "flags": osdmap["flags"]}


def pools(osdmap):
    keys = ("pool", "pool_name", "size", "min_size", "crush_rule")
    return [{key: pool[key] for key in keys} for pool in osdmap["pools"]]


def safety(reply):
    return {"safe": reply["return_code"] == 0, "status": reply["status_message"]}

"""The label that names a node's physical host."""

from collections.abc import Mapping

from trimtab.platforms.kubernetes import marks
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.objects import NODES, node_path, update
from trimtab.platforms.kubernetes.reading.parser import labels_of
from trimtab.platforms.kubernetes.reading.reader import METADATA_ONLY


def write(client: KubernetesClient, hosts: Mapping[str, str]) -> None:
    """A node that is not among `hosts` loses the label: none is better than a wrong one."""

    def change(row: Row) -> Row | None:
        wanted, labels = hosts.get(row["metadata"]["name"]), labels_of(row)
        return None if labels.get(marks.HOST) == wanted else {"metadata": {"labels": {marks.HOST: wanted}}}

    listed = client.items(NODES, lambda row: (row["metadata"]["name"], change(row)), accept=METADATA_ONLY)
    for name, patch in listed:
        if patch:
            update(client, node_path(name), change)

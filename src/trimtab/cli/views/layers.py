"""What the commands add about the cluster inside the guests."""

from collections.abc import Iterator, Mapping

from rich.text import Text

from trimtab.cli.views.text import Part, columns, heading, line
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, listed
from trimtab.planning.layers.losses import Loss, guests_by_node


def inner_heading(inner: Snapshot) -> Iterator[Text]:
    yield line()
    yield line((f"Inside the guests: {inner.platform or 'a cluster'}", "bold underline"))


def places_document(hosts: Snapshot, inner: Snapshot) -> dict[str, object]:
    guests = guests_by_node(hosts, inner)
    return {name: {"guest": guest.id, "host": guest.node} for name, guest in guests.items()}


def places_lines(hosts: Snapshot, inner: Snapshot) -> Iterator[Text]:
    guests = guests_by_node(hosts, inner)
    rows: dict[str, list[str]] = {}
    for name in inner.node_by_name:
        rows.setdefault(guests[name].node if name in guests else "not known", []).append(name)
    yield heading("Nodes by host")
    yield from columns([[host, listed(nodes, most=12)] for host, nodes in sorted(rows.items())])
    yield line()


def loss_lines(losses: Mapping[str, Loss]) -> Iterator[Text]:
    def row(host: str, loss: Loss) -> list[Part]:
        grave = ["the etcd quorum"] * loss.quorum
        grave += [f"every replica of {listed(loss.services)}"] if loss.services else []
        lone = f"; the only replica of {listed(loss.lone_replicas, most=3)}" if loss.lone_replicas else ""
        taken = (
            ("; ".join(grave), "red") if grave else ("neither the quorum nor a replicated service", "green")
        )
        return [host, counted(len(loss.nodes), "node"), line(taken, lone)]

    yield heading("What would the loss of a host take out inside the guests?")
    yield from columns([row(host, loss) for host, loss in losses.items()])
    yield line()

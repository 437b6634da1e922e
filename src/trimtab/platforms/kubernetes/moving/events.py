"""Tells those who watch a pod why it went, or came."""

from contextlib import suppress
from datetime import UTC, datetime

from trimtab.model.errors import PlatformError
from trimtab.platforms.kubernetes.client import Client
from trimtab.platforms.kubernetes.moving.objects import path_in
from trimtab.platforms.kubernetes.reading.values import Pod

MAX_MESSAGE = 1000


def tell(client: Client, pod: Pod, reason: str, message: str, now: float, *, warning: bool = False) -> None:
    """A move does not depend on it, so a login may do without the permission."""
    moment = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    subject = {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
    }
    event = {
        "metadata": {"generateName": "trimtab-"},
        "involvedObject": subject,
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:MAX_MESSAGE],
        "source": {"component": "trimtab"},
        "firstTimestamp": moment,
        "lastTimestamp": moment,
        "count": 1,
    }
    with suppress(PlatformError):
        client.change("POST", path_in(pod.namespace, "events"), event)

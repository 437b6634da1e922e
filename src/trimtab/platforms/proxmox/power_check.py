"""What `doctor` says of the hosts under `power.hosts`. It asks each means of waking, and wakes nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from trimtab.config.power import HostPowerSettings, PowerSettings
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.diagnosis import Observation
from trimtab.model.errors import PlatformError
from trimtab.model.kinds.doctor import Tls, Waking
from trimtab.model.platform import WakeProbe
from trimtab.platforms.bmc.redfish import Distrusted
from trimtab.platforms.checks import certificate_at
from trimtab.platforms.http.failure import HttpFailure
from trimtab.platforms.http.tls import tls_context
from trimtab.platforms.http.transport import Network
from trimtab.platforms.proxmox.client import ProxmoxClient
from trimtab.platforms.proxmox.waking import Waker


def check_power(
    settings: PowerSettings,
    client: ProxmoxClient,
    clock: Clock,
    online: Mapping[str, bool],
    asleep: Collection[str],
) -> Iterator[Observation]:
    waker = Waker(settings, client, clock)

    def ask(node: str) -> WakeProbe | Observation:
        if node not in online:
            return Observation("failed", Cause(Waking.POWER_HOST_UNKNOWN, node=node, nodes=sorted(online)))
        if waker.method(node) == "wol" and not online[node]:
            return Observation("ok" if node in asleep else "unchecked", Cause(Waking.MAC_UNREAD, node=node))
        try:
            return waker.probe(node)
        except PlatformError as error:
            hint = _fingerprint(settings.hosts[node]) if isinstance(error, Distrusted) else None
            return Observation("failed", Cause.all(Cause(Waking.WAKE_UNUSABLE, str(error), node=node), hint))

    # Wake-on-LAN turns the client to another host, so those probes take turns.
    controlled = [node for node in settings.hosts if waker.method(node) != "wol"]
    answers = dict(zip(controlled, client.each(ask, controlled), strict=True))
    first_with: dict[str, str] = {}
    ready = defaultdict(list)
    for node, host in settings.hosts.items():
        if isinstance(answer := answers.get(node) or ask(node), Observation):
            yield answer
        elif (twin := first_with.setdefault(answer.identity, node)) != node:
            yield Observation("failed", Cause(Waking.WAKE_SHARED, nodes=[twin, node]))
        elif online[node] and answer.is_on is False:
            yield Observation("failed", Cause(Waking.OTHER_HOSTS_CONTROLLER, node=node, address=host.address))
        elif answer.is_on is None:
            yield Observation("warning", Cause(Waking.POWER_STATE_UNTOLD, node=node))
        else:
            ready[host.wake].append(node)
        if not (host.verify_tls or host.fingerprints):
            yield Observation("warning", Cause(Tls.CERTIFICATE_UNVERIFIED, host=host.address))
    for method, nodes in ready.items():
        yield Observation("ok", Cause(Waking.WAKE_READY, method=method, nodes=nodes))


def _fingerprint(host: HostPowerSettings) -> Cause | None:
    """Most controllers sign their own certificate."""
    with suppress(HttpFailure, PlatformError):
        network, url = Network(None, tls_context(verify=False)), "https://{}:{}".format(*host.endpoint)
        shown = certificate_at(network, url, host.timeout).fingerprint
        return None if host.fingerprints else Cause(Waking.CONTROLLER_FINGERPRINT, fingerprint=shown)
    return None

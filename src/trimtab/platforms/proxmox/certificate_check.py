"""What `doctor` says of each host's certificate. It takes only handshakes, and no secret."""

import shlex
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

from trimtab.config.settings import ProxmoxSettings
from trimtab.model.cause import Cause, Remedy
from trimtab.model.clock import Clock
from trimtab.model.diagnosis import CheckStatus, Observation
from trimtab.model.kinds.doctor import Tls
from trimtab.platforms.checks import (
    WRONG_NAME,
    CertificateFacts,
    certificate_at,
)
from trimtab.platforms.http.failure import HttpFailure
from trimtab.platforms.http.tls import tls_context
from trimtab.platforms.http.transport import Network
from trimtab.platforms.http.trust import trusting
from trimtab.platforms.proxmox.ports import addresses_of

RENEW = ("pvecm updatecerts --force && systemctl restart pveproxy",)
CA_FILE = "/etc/pve/pve-root-ca.pem"


def check_tls(own: ProxmoxSettings, clock: Clock, asleep: Collection[str] = ()) -> Iterator[Observation]:
    awake = [host for host in own.hosts if addresses_of(host)[0] not in asleep]
    with ThreadPoolExecutor(8) as pool:
        yield from chain(*pool.map(partial(_tls_of, own, clock.time()), awake))
    yield from (Observation("ok", Cause(Tls.CERTIFICATE_ASLEEP, host=host)) for host in asleep)


def _tls_of(own: ProxmoxSettings, now: float, host: str) -> list[Observation]:
    """Of its first port that passes, or else of the first that shows a certificate."""
    outcomes = []
    for address in addresses_of(host):
        try:
            outcomes.append(list(_tls_at(own, now, address)))
        except HttpFailure as failure:
            unseen = Cause(Tls.CERTIFICATE_UNSEEN, str(failure), host=address)
            continue
        if all(one.status != "failed" for one in outcomes[-1]):
            return outcomes[-1]
    return outcomes[0] if outcomes else [Observation("unchecked", unseen)]


def _tls_at(own: ProxmoxSettings, now: float, host: str) -> Iterator[Observation]:
    url = f"https://{host}"
    try:
        shown = certificate_at(Network(None, trusting(own, "proxmox")), url, own.timeout)
    except HttpFailure as failure:
        if not failure.distrust:
            raise
        shown = certificate_at(Network(None, tls_context(verify=False)), url, own.timeout)
        yield _distrusted(own, now, host, shown, failure)
        return
    if not (own.verify_tls or own.fingerprints):
        yield _pin("warning", Cause(Tls.CERTIFICATE_UNVERIFIED, host=host), shown)
    elif not shown.expiry(host, now):
        yield Observation("ok", Cause(Tls.CERTIFICATE_TRUSTED, host=host, until=shown.until))
    if expiry := shown.expiry(host, now):
        yield Observation("warning", Cause(Tls.RENEW_ON_NODE, expiry), RENEW)


def _distrusted(
    own: ProxmoxSettings, now: float, host: str, shown: CertificateFacts, failure: HttpFailure
) -> Observation:
    if own.fingerprints:
        return _pin("failed", Cause(Tls.CERTIFICATE_NOT_LISTED, host=host), shown)
    if shown.until < now:
        return Observation("failed", Cause(Tls.RENEW_ON_NODE, shown.expiry(host, now)), RENEW)
    if getattr(failure.distrust, "verify_code", None) in WRONG_NAME:
        return _pin("failed", Cause(Tls.CERTIFICATE_OF_OTHER_NAME, host=host, names=shown.names), shown)
    untrusted = Cause(Tls.CERTIFICATE_UNTRUSTED, getattr(failure.distrust, "verify_message", ""), host=host)
    if not shown.is_proxmox_own:
        return _pin("failed", untrusted, shown)
    copy = Path(CA_FILE).name
    cause = Cause(Tls.FETCH_CA, untrusted, remedies=[Remedy("proxmox.ca_file", str(Path(copy).absolute()))])
    return Observation(
        "failed", cause, (shlex.join(("scp", f"root@{host.rpartition(':')[0]}:{CA_FILE}", copy)),)
    )


def _pin(status: CheckStatus, why: Cause, shown: CertificateFacts) -> Observation:
    cause = Cause(Tls.PIN_FINGERPRINT, why, remedies=[Remedy("proxmox.fingerprints", shown.fingerprint)])
    return Observation(status, cause, ("pvenode cert info",))

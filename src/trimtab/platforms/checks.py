"""What `doctor` judges alike on every platform: clocks and certificates."""

import ssl
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from statistics import median_low

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from trimtab.model.cause import Cause
from trimtab.model.clock import DAY
from trimtab.model.diagnosis import CheckStatus, Observation
from trimtab.model.errors import Transient
from trimtab.model.kinds.doctor import Clocks, Tls
from trimtab.platforms.http.client import parsed_url
from trimtab.platforms.http.transport import Network

TOLERATED_SKEW = 5  # seconds
HARMFUL_SKEW = 300  # Proxmox's nodes then reject each other's tickets
SET_CLOCK = ("timedatectl set-ntp true",)
WRONG_NAME = (62, 64)  # OpenSSL's codes for a host name and an address
EXPIRY_NOTICE = 14 * DAY


@dataclass(frozen=True, slots=True)
class ClockOffset:
    """How many seconds a clock is ahead of another, as far as a request can tell."""

    least: float
    most: float

    @classmethod
    def between(cls, asked: float, told: float, answered: float) -> "ClockOffset":
        """`told` is in whole seconds, and was read at some moment of the request."""
        return cls(told - answered, told + 1 - asked)

    def ahead_of(self, other: "ClockOffset") -> float:
        """The smallest difference that fits both."""
        return max(self.least - other.most, 0) or min(self.most - other.least, 0)


NO_OFFSET = ClockOffset(0, 0)


def own_clock(cluster: ClockOffset) -> Iterator[Observation]:
    if abs(ahead := NO_OFFSET.ahead_of(cluster)) > TOLERATED_SKEW:
        cause = Cause(Clocks.OWN_CLOCK_OFF, seconds=abs(ahead), direction=_direction(ahead))
        yield Observation(_gravity(ahead), cause, SET_CLOCK)


def typical(offsets: Mapping[str, ClockOffset]) -> str:
    """The node in the middle. Of two, the one that is nearer to our own clock."""
    middle = median_low([0.0] * (len(offsets) % 2 == 0) + [one.least for one in offsets.values()])
    return min(offsets, key=lambda name: abs(offsets[name].least - middle))


def node_clocks(
    offsets: Mapping[str, ClockOffset], reference: str, its: ClockOffset
) -> Iterator[Observation]:
    by_skew = defaultdict(list)
    for name, offset in offsets.items():
        if abs(ahead := round(offset.ahead_of(its))) > TOLERATED_SKEW:
            by_skew[ahead].append(name)
    for ahead, nodes in by_skew.items():
        cause = Cause(
            Clocks.NODE_CLOCKS_OFF,
            nodes=nodes,
            seconds=abs(ahead),
            direction=_direction(ahead),
            reference=reference,
        )
        yield Observation(_gravity(ahead), cause, SET_CLOCK)


def _direction(ahead: float) -> str:
    return "ahead of" if ahead > 0 else "behind"


def _gravity(skew: float) -> CheckStatus:
    return "failed" if abs(skew) >= HARMFUL_SKEW else "warning"


@dataclass(frozen=True, slots=True)
class CertificateFacts:
    """What a check needs of a certificate."""

    until: float
    fingerprint: str
    names: tuple[str, ...]
    is_proxmox_own: bool

    @classmethod
    def of(cls, content: bytes) -> "CertificateFacts":
        load = x509.load_pem_x509_certificate if b"-----BEGIN" in content else x509.load_der_x509_certificate
        try:
            certificate = load(content)
            values = (one.value for one in certificate.extensions)
            names = [name for one in values if isinstance(one, x509.SubjectAlternativeName) for name in one]
        except ValueError:
            raise Transient("a certificate cannot be parsed") from None
        return cls(
            certificate.not_valid_after_utc.timestamp(),
            certificate.fingerprint(hashes.SHA256()).hex(":").upper(),
            tuple(str(name.value) for name in names) or (certificate.subject.rfc4514_string(),),
            "PVE Cluster Manager CA" in certificate.issuer.rfc4514_string(),
        )

    def expiry(self, host: str, now: float) -> Cause | None:
        if self.until >= now + EXPIRY_NOTICE:
            return None
        return Cause(
            Tls.CERTIFICATE_EXPIRED if self.until < now else Tls.CERTIFICATE_EXPIRES,
            host=host,
            until=self.until,
        )


def certificate_at(network: Network, url: str, timeout: float) -> CertificateFacts:
    """A handshake, and no request. Raises HttpFailure."""
    with closing(network.open_socket(parsed_url(url), timeout)) as connection:
        shown = connection.getpeercert(binary_form=True) if isinstance(connection, ssl.SSLSocket) else None
    return CertificateFacts.of(shown or b"")

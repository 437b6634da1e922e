"""Which certificates a section of the config trusts: a CA's, the system's, or those that it pins."""

import hashlib
import ssl
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from trimtab.config.files import read_bounded
from trimtab.model.errors import InputError
from trimtab.platforms.http.tls import MAX_PEM_BYTES, tls_context


class Trust(Protocol):
    """The keys that say so."""

    @property
    def verify_tls(self) -> bool: ...

    @property
    def ca_file(self) -> Path | None: ...

    @property
    def fingerprints(self) -> Collection[str]: ...


def trusting(settings: Trust, section: str) -> ssl.SSLContext:
    verify, source = (
        settings.verify_tls and not settings.fingerprints,
        f"{section}.ca_file: {settings.ca_file}",
    )
    authority = read_bounded(settings.ca_file, MAX_PEM_BYTES, source) if verify and settings.ca_file else None
    try:
        context = tls_context(authority, verify=verify)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
    if settings.fingerprints:
        context.sslsocket_class = _pinned_to(settings.fingerprints)
    return context


def distrust_text(error: ssl.SSLCertVerificationError, section: str) -> str:
    if isinstance(error, _WrongFingerprint):
        return (
            f"its certificate has the fingerprint {error.args[0]}, which {section}.fingerprints does not list"
        )
    return (
        f"its certificate is not trusted ({error.verify_message}); "
        f"name its CA in {section}.ca_file, or list it in {section}.fingerprints"
    )


class _WrongFingerprint(ssl.SSLCertVerificationError):
    pass


def _pinned_to(fingerprints: Collection[str]) -> type[ssl.SSLSocket]:
    accepted = {bytes.fromhex(fingerprint.replace(":", "")) for fingerprint in fingerprints}

    class PinnedSocket(ssl.SSLSocket):
        """The check is part of every handshake, so not a byte goes to a host that fails it."""

        def do_handshake(self, block: bool = False) -> None:
            super().do_handshake(block)
            seen = hashlib.sha256(self.getpeercert(binary_form=True) or b"").digest()
            if seen not in accepted:
                raise _WrongFingerprint(seen.hex(":").upper())

    return PinnedSocket

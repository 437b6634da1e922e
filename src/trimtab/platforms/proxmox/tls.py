"""Which certificates are trusted."""

import hashlib
import ssl
from collections.abc import Collection

from trimtab.config.files import read_bounded
from trimtab.config.settings import ProxmoxSettings
from trimtab.model.errors import InputError
from trimtab.platforms.http.tls import MAX_PEM_BYTES, tls_context


def proxmox_tls(settings: ProxmoxSettings) -> ssl.SSLContext:
    verify, source = settings.verify_tls and not settings.fingerprints, f"proxmox.ca_file: {settings.ca_file}"
    authority = read_bounded(settings.ca_file, MAX_PEM_BYTES, source) if verify and settings.ca_file else None
    try:
        context = tls_context(authority, verify=verify)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
    if settings.fingerprints:
        context.sslsocket_class = _pinned_to(settings.fingerprints)
    return context


def distrust_text(error: ssl.SSLCertVerificationError) -> str:
    if isinstance(error, _WrongFingerprint):
        return (
            f"its certificate has the fingerprint {error.args[0]}, which proxmox.fingerprints does not list"
        )
    return (
        f"its certificate is not trusted ({error.verify_message}); "
        "name its CA in proxmox.ca_file, or list it in proxmox.fingerprints"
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

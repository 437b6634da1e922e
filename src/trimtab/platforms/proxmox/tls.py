"""Which certificates are trusted."""

import hashlib
import json
import ssl
from collections.abc import Collection
from pathlib import Path

from trimtab.config.files import read_bounded
from trimtab.config.settings import ProxmoxSettings
from trimtab.model.errors import InputError

MAX_CA_BYTES = 4 * 2**20


def tls_context(settings: ProxmoxSettings) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if settings.fingerprints or not settings.verify_tls:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif settings.ca_file:
        _trust(context, settings.ca_file)
    else:
        context.load_default_certs()
    if settings.fingerprints:
        context.sslsocket_class = _pinned_to(settings.fingerprints)
    return context


def distrust(error: BaseException | None) -> str | None:
    """Why a certificate was turned down, if that is what led to this error."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    if not isinstance(error, ssl.SSLCertVerificationError):
        return None
    if isinstance(error, _WrongFingerprint):
        return (
            f"its certificate has the fingerprint {error.args[0]}, which proxmox.fingerprints does not list"
        )
    return (
        f"its certificate is not trusted ({error.verify_message}); "
        "name its CA in proxmox.ca_file, or list it in proxmox.fingerprints"
    )


def _trust(context: ssl.SSLContext, file: Path) -> None:
    content = read_bounded(file, MAX_CA_BYTES, f"proxmox.ca_file: {file}")
    try:
        text = content.decode(json.detect_encoding(content))
        context.load_verify_locations(cadata=text.encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        raise InputError(f"proxmox.ca_file: {file}: holds no certificate in PEM form") from None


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

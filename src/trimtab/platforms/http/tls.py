"""Whom a connection trusts, and the certificate that it shows."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

MAX_PEM_BYTES = 4 * 2**20


def tls_context(authority: bytes | None = None, *, verify: bool = True) -> ssl.SSLContext:
    """Trusts the certificates in `authority`, or else the system's. Raises ValueError if it has none."""
    # Not create_default_context: from Python 3.13 on, that rejects the CAs of older clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority is None:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ValueError("holds no certificate in PEM form, saved as UTF-8") from None
    return context


@cache
def system_tls() -> ssl.SSLContext:
    """Shared, as loading the system's certificates is slow."""
    return tls_context()


def show_certificate(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Raises ValueError if they are no pair."""
    try:
        with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
            context.load_cert_chain(certificate_path, key_path, password="")  # never a prompt
    except ssl.SSLError:
        raise ValueError("needs a certificate and its unencrypted key in PEM form") from None


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """`ssl` takes only paths. A pipe has one, and keeps a key off the disk."""
    outlet, inlet = os.pipe()
    with os.fdopen(outlet, "rb"):
        with os.fdopen(inlet, "wb", buffering=0) as pipe:
            os.set_blocking(inlet, False)
            if pipe.write(content) != len(content):
                raise ValueError("is too large for a certificate or a key")
        yield f"/dev/fd/{outlet}"

"""/nodes/{node}/certificates"""

import datetime
import hashlib

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from trimtab.simulation.api.routes import Call, Route
from trimtab.simulation.messages import Row


def info(call: Call) -> list[Row]:
    """Both are signed anew each day, which is harsher than any renewal."""
    authority, now = call.cluster.authority, call.state.timeline.epoch
    return [
        _certificate("pve-root-ca.pem", authority, authority, now),
        _certificate("pve-ssl.pem", call.node.name, authority, now),
    ]


def _certificate(file: str, subject: str, issuer: str, now: float) -> Row:
    today = datetime.datetime.fromtimestamp(now, datetime.UTC).replace(hour=0, minute=0, second=0)
    signed = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={subject}"))
        .issuer_name(x509.Name.from_rfc4514_string(f"CN={issuer}"))
        .public_key(_key(subject).public_key())
        .serial_number(1)
        .not_valid_before(today)
        .not_valid_after(today + datetime.timedelta(days=730))
        .sign(_key(issuer), None)
    )
    return {
        "filename": file,
        "fingerprint": signed.fingerprint(hashes.SHA256()).hex(":").upper(),
        "subject": f"/CN={subject}",
        "issuer": f"/CN={issuer}",
        "pem": signed.public_bytes(serialization.Encoding.PEM).decode(),
    }


def _key(owner: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(hashlib.sha256(owner.encode()).digest())


ROUTES = [Route("GET", "/nodes/{node}/certificates/info", info)]

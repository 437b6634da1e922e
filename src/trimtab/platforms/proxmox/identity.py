"""What tells a cluster from others of its name: the key of its root CA.

That is made at installation, taken over by each node that joins, and kept when any certificate is renewed.
"""

import hashlib

from trimtab.model.errors import Refused
from trimtab.platforms.proxmox.client import ProxmoxClient

ROOT_CA = "pve-root-ca.pem"


def identity_of(client: ProxmoxClient) -> str:
    """Every login may read it."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    pems = {row.get("filename"): row.get("pem") for row in client.rows("/nodes/localhost/certificates/info")}
    try:
        key = x509.load_pem_x509_certificate(str(pems.get(ROOT_CA)).encode()).public_key()
    except ValueError as error:
        raise Refused(f"Proxmox VE shows no readable {ROOT_CA}") from error
    return hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).hexdigest()[:16]

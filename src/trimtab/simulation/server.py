"""A simulator behind real HTTPS on 127.0.0.1, with pveproxy's habits and a new self-signed certificate."""

import datetime
import ipaddress
import socket
import socketserver
import ssl
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from trimtab.model.errors import InputError
from trimtab.simulation.messages import WORKERS, ApiError, Reply, Request
from trimtab.simulation.simulator import Simulator

ADDRESS = "127.0.0.1"
REQUESTS_PER_CONNECTION = 100
IDLE_SECONDS = 5
MAX_BODY_BYTES = 512 * 1024
STOP_POLL_SECONDS = 0.02


class Certificate:
    """A new self-signed certificate for loopback."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "trimtab simulator")])
        now = datetime.datetime.now(datetime.UTC)
        signed = (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(name)
            .public_key(self._key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=1))
            .not_valid_after(now + datetime.timedelta(days=365))
            .add_extension(
                x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(ADDRESS))]), False
            )
            .sign(self._key, hashes.SHA256())
        )
        self.pem = signed.public_bytes(serialization.Encoding.PEM).decode()
        self.fingerprint = signed.fingerprint(hashes.SHA256()).hex(":").upper()  # as Proxmox shows it

    def server_context(self) -> ssl.SSLContext:
        key = self._key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:  # the ssl module reads keys from files only
            path = Path(folder, "server.pem")
            path.write_bytes(key + self.pem.encode())
            context.load_cert_chain(path)
        return context


class Server:
    """Each port is one host of the cluster; 0 picks a free one. Each request holds a worker for `latency`."""

    def __init__(
        self,
        simulator: Simulator,
        ports: Sequence[int] = (0,),
        latency: float = 0,
        idle_seconds: float = IDLE_SECONDS,
    ) -> None:
        self.simulator = simulator
        self.latency = latency
        self.idle_seconds = idle_seconds
        self.certificate = Certificate()
        self.tls = self.certificate.server_context()
        self.stopping = threading.Event()
        self._wanted_ports = ports
        self._listeners: list[_Listener] = []

    @property
    def ports(self) -> list[int]:
        return [listener.server_address[1] for listener in self._listeners]

    @property
    def hosts(self) -> list[str]:
        return [f"{ADDRESS}:{port}" for port in self.ports]

    def __enter__(self) -> Self:
        for host, port in enumerate(self._wanted_ports):
            try:
                listener = _Listener(self, host, port)
            except OSError as error:
                self.__exit__()
                raise InputError(f"cannot listen on {ADDRESS}:{port}: {error.strerror}") from None
            self._listeners.append(listener)
            threading.Thread(target=listener.serve_forever, args=(STOP_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        for listener in self._listeners:
            listener.stop()


class _Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, owner: Server, host: int, port: int) -> None:
        self.owner = owner
        self.host = host
        self.workers = threading.Semaphore(WORKERS)
        self._connections: set[socket.socket] = set()
        super().__init__((ADDRESS, port), _Handler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        if not self.owner.simulator.accepts(self.host):
            return
        request.settimeout(self.owner.idle_seconds)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A client that hangs up, or distrusts the certificate, is no error of the server's.
        with suppress(OSError), self.owner.tls.wrap_socket(request, server_side=True) as connection:
            self._connections.add(connection)
            try:
                _Handler(connection, client_address, self)
            finally:
                self._connections.discard(connection)

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self._connections.copy():
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # below TLS, which a thread is reading


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: _Listener
    _served = 0

    def _serve(self) -> None:
        reply = self._reply()
        self._served += 1
        if reply is None or self.server.owner.stopping.wait(reply.delay):
            self.close_connection = True
            return
        self.close_connection |= reply.status >= 400 or self._served >= REQUESTS_PER_CONNECTION
        head = (
            f"HTTP/1.1 {reply.status} {reply.reason}\r\n"
            "Server: pve-api-daemon/3.0\r\n"
            f"Date: {formatdate(reply.time or None, usegmt=True)}\r\n"
            "Content-Type: application/json;charset=UTF-8\r\n"
            f"Content-Length: {len(reply.body)}\r\n"
            f"Connection: {'close' if self.close_connection else 'Keep-Alive'}\r\n\r\n"
        )
        self.wfile.write(head.encode() + reply.body)

    do_GET = do_POST = do_PUT = do_DELETE = _serve  # noqa: N815

    def _reply(self) -> Reply | None:
        owner, host = self.server.owner, self.server.host
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = headers.get("content-length", "0")
        if "transfer-encoding" in headers:
            return ApiError("chunked transfer encoding not supported", 501).reply()
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_BODY_BYTES:
            return ApiError("for data too large", 501).reply()
        body = self.rfile.read(int(length))
        if self._served and not owner.simulator.accepts(host):  # the first was asked on connecting
            return None
        with self.server.workers:
            if owner.stopping.wait(owner.latency):
                return None
            return owner.simulator.handle(Request(self.command, self.path, headers, body, host))

    def log_message(self, format: str, *args: Any) -> None:
        """The simulator keeps its own log."""

"""A proxy on loopback that speaks HTTP and SOCKS5. Whatever host is asked for, it leads to one port here."""

import base64
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http.client import parse_headers


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        first = self.rfile.read(1)
        head = self.socks() if first == b"\x05" else self.http(first + self.rfile.readline())
        with socket.create_connection(("127.0.0.1", self.server.leads_to)) as far, suppress(OSError):
            far.sendall(head)
            other = {far: self.connection, self.connection: far}
            while data := (side := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[side].sendall(data)

    def field(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def socks(self):
        login = None
        if 2 in self.field():
            self.wfile.write(b"\x05\x02")
            self.rfile.read(1)
            login = f"{self.field().decode()}:{self.field().decode()}"
            self.wfile.write(b"\x01\x00")
        else:
            self.wfile.write(b"\x05\x00")
        is_name = self.rfile.read(4)[3] == 3
        host = self.field().decode() if is_name else socket.inet_ntoa(self.rfile.read(4))
        self.server.asked.append((f"{host}:{int.from_bytes(self.rfile.read(2))}", login))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return b""

    def http(self, line):
        headers = parse_headers(self.rfile)
        login = headers["Proxy-Authorization"]
        self.server.asked.append((line.split()[1].decode(), login and base64.b64decode(login[6:]).decode()))
        if line.startswith(b"CONNECT"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            return b""
        return line + "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode() + b"\r\n"


@contextmanager
def running_proxy(leads_to, tls=None):
    """It has `address`, and in `asked` the target and the login of each connection."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.daemon_threads, server.leads_to, server.asked = True, leads_to, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

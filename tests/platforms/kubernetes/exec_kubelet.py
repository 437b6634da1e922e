"""Stands in for the part of a kubelet to which the API server relays `exec`. Commands run on this machine."""

import base64
import hashlib
import json
import socketserver
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.client import parse_headers
from itertools import cycle
from urllib.parse import parse_qs, urlsplit

from trimtab.simulation.server import Certificate

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
CHUNK = 2**15
PING = 0x89


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        url = urlsplit(self.rfile.readline().split()[1].decode())
        headers, command = parse_headers(self.rfile), parse_qs(url.query)["command"]
        self.server.calls.append((url.path, command))
        accept = base64.b64encode(
            hashlib.sha1((headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
        )
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Protocol: v4.channel.k8s.io\r\nSec-WebSocket-Accept: " + accept + b"\r\n\r\n"
        )
        self.send(1, b"")
        if self.server.hang_up_on in command:
            return
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, bufsize=0, **pipes) as process:
            threading.Thread(target=self.feed, args=(process.stdin,), daemon=True).start()
            for channel, pipe in ((1, process.stdout), (2, process.stderr)):
                while chunk := pipe.read(CHUNK):
                    self.send(channel, chunk)
        causes = [{"reason": "ExitCode", "message": str(process.returncode)}]
        status = (
            {"status": "Failure", "details": {"causes": causes}}
            if process.returncode
            else {"status": "Success"}
        )
        self.send(3, json.dumps(status).encode())

    def send(self, channel, data):
        size = len(data) + 1
        length = bytes([size]) if size < 126 else struct.pack("!BH", 126, size)
        self.wfile.write(b"\x82" + length + bytes([channel]) + data)

    def feed(self, pipe):
        """As in the real protocol, the input never ends."""
        with suppress(OSError, ValueError, IndexError):
            while True:
                first, second = self.rfile.read(2)
                size = second & 127
                size = int.from_bytes(self.rfile.read(2)) if size == 126 else size
                mask = cycle(self.rfile.read(4))
                data = bytes(byte ^ next(mask) for byte in self.rfile.read(size))
                if first == PING:
                    self.wfile.write(b"\x8a\x00")
                    self.server.on_ping()
                else:
                    pipe.write(data[1:])


@contextmanager
def exec_kubelet(bed, node):
    """It has `calls`, and breaks off any command that has the word `hang_up_on`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads, server.calls, server.hang_up_on = True, [], None
        server.on_ping = lambda: None
        server.socket = Certificate().server_context().wrap_socket(server.socket, server_side=True)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_address[1]}},
        }
        bed.api.patch("Node", node, {"status": status}, "status")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

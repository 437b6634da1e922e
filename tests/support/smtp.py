"""A mail server on loopback that keeps what it is sent."""

import email
import email.policy
import queue
import threading
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Handler(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 localhost\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            if verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.put(email.message_from_bytes(text, policy=email.policy.default))
            replies = {
                b"EHLO": b"250-localhost\r\n250 AUTH PLAIN",
                b"AUTH": self.server.login,
                b"QUIT": b"221 bye",
            }
            self.wfile.write(replies.get(verb, b"250 ok") + b"\r\n")


@contextmanager
def smtp_server():
    """It has `url`, for apprise, and the queue `mails`. `login` is its answer to a password."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads, server.mails, server.login = True, queue.Queue(), b"235 ok"
        recipients = "from=trimtab@example.org&to=ops@example.org"
        server.url = f"mailto://me:hush-hush@127.0.0.1:{server.server_address[1]}?smtp=127.0.0.1&{recipients}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

"""Runs a command in a pod, as `kubectl exec` does."""

import json
import re
from collections.abc import Sequence
from subprocess import CompletedProcess
from typing import Any
from urllib.parse import urlencode

from websocket import (
    ABNF,
    WebSocket,
    WebSocketBadStatusException,
    WebSocketException,
    WebSocketTimeoutException,
)

from trimtab.model.clock import Clock
from trimtab.model.errors import NotPermitted, Transient, Uncertain
from trimtab.platforms.escape import printable
from trimtab.platforms.http.client import parsed_url, within
from trimtab.platforms.http.failure import HttpFailure
from trimtab.platforms.kubernetes.client import KubernetesClient, Row
from trimtab.platforms.kubernetes.objects import path_in

PROTOCOL = "v4.channel.k8s.io"
STDIN, STDOUT, STDERR, STATUS = range(4)
CONNECT_SECONDS = 30
PING_SECONDS = 5.0  # load balancers and tunnels cut a connection that stays quiet
MAX_BYTES = 64 * 2**20
CHUNK = 2**15


class PodShell:
    """Runs commands in the one running pod whose name has a given start."""

    def __init__(
        self, client: KubernetesClient, namespace: str, pod: str, container: str | None, clock: Clock
    ) -> None:
        """`pod` is how its name starts."""
        self._client = client
        self._namespace = namespace
        self._prefix = pod
        self._container = container
        self._clock = clock

    def run(self, command: Sequence[str], seconds: float, stdin: bytes = b"") -> CompletedProcess[bytes]:
        """The protocol cannot end the input, so the command must know how much to read."""
        pod, container = self._target()
        query = [("container", container), ("stdout", "true"), ("stderr", "true")]
        query += [("stdin", "true")] * bool(stdin) + [("command", word) for word in command]
        socket = self._connect(pod, f"{path_in(self._namespace, 'pods', pod, 'exec')}?{urlencode(query)}")
        try:
            streams = self._converse(socket, stdin, seconds)
            status = json.loads(streams[STATUS])
        except (WebSocketException, OSError, ValueError, LookupError, TypeError) as error:
            raise Uncertain(f"lost sight of a command in the pod {pod}: {printable(error)}") from None
        finally:
            socket.shutdown()
        return CompletedProcess(
            command, _exit_code(status, pod), bytes(streams[STDOUT]), bytes(streams[STDERR])
        )

    def _target(self) -> tuple[str, str]:
        pods = self._client.items(
            path_in(self._namespace, "pods"), lambda row: row, {"fieldSelector": "status.phase=Running"}
        )
        fitting = [
            pod
            for pod in pods
            if pod["metadata"]["name"].startswith(self._prefix)
            and not pod["metadata"].get("deletionTimestamp")
        ]
        if len(fitting) != 1:  # several may each have a state of their own
            raise Transient(
                f"{len(fitting)} running pods in {self._namespace} have a name that starts with "
                f"{self._prefix}; scaling.terraform.pod should fit exactly one"
            )
        names = [container["name"] for container in fitting[0]["spec"]["containers"]]
        usual = self._prefix if self._prefix in names else names[0]
        return fitting[0]["metadata"]["name"], self._container or usual

    def _connect(self, pod: str, path: str) -> WebSocket:
        session, socket = self._client.login.session(), WebSocket()

        def shake_hands() -> None:
            socket.connect(
                re.sub("^http", "ws", session.server) + path,
                socket=session.network.open_socket(parsed_url(session.server), CONNECT_SECONDS),
                header=[f"{name}: {value}" for name, value in session.headers.items()],
                subprotocols=[PROTOCOL],
                redirect_limit=0,
            )

        failed = f"cannot exec in the pod {pod}"
        try:
            within(CONNECT_SECONDS, shake_hands)
        except HttpFailure as failure:
            raise failure.kind(harmless=False)(f"{failed}: {failure}") from None
        except WebSocketBadStatusException as error:
            if error.status_code in (401, 403):
                needed = f"get and create on pods/exec in {self._namespace}"
                raise NotPermitted(f"a permission is missing: {needed}") from None
            said = (error.resp_body or b"").decode(errors="replace") or f"HTTP {error.status_code}"
            said = said.replace(session.secret, "***") if session.secret else said
            raise Transient(f"{failed}: {printable(said)}") from None
        except (WebSocketException, OSError, ValueError) as error:
            raise Uncertain(f"{failed}: {printable(error)}") from None
        return socket

    def _converse(self, socket: Any, stdin: bytes, seconds: float) -> list[bytearray]:
        deadline, streams = self._clock.monotonic() + seconds, [bytearray() for _ in range(4)]
        socket.settimeout(seconds)
        for start in range(0, len(stdin), CHUNK):
            socket.send_binary(bytes([STDIN]) + stdin[start : start + CHUNK])
        while not streams[STATUS]:
            if (left := deadline - self._clock.monotonic()) <= 0:
                raise TimeoutError("it has not ended in time")
            socket.settimeout(min(left, PING_SECONDS))
            try:
                kind, frame = socket.recv_data(control_frame=True)
            except WebSocketTimeoutException:  # what has come of a frame is kept
                socket.ping()
                continue
            if kind in (ABNF.OPCODE_PING, ABNF.OPCODE_PONG):
                continue
            if kind == ABNF.OPCODE_CLOSE:
                raise ConnectionError("the connection was closed")
            streams[frame[0]] += frame[1:]
            if sum(map(len, streams)) > MAX_BYTES:
                raise ValueError("it wrote too much")
        return streams


def _exit_code(status: Row, pod: str) -> int:
    if status.get("status") == "Success":
        return 0
    for cause in (status.get("details") or {}).get("causes") or ():
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise Uncertain(f"a command in the pod {pod} failed: {printable(status.get('message'))}")

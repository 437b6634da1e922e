"""What the API server calls back: the metrics API, and a webhook that places a workload's first pods."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.platforms.kubernetes.bed.metrics import GROUP, VERSION
from tests.platforms.kubernetes.bed.pods import workload_of
from trimtab.simulation.server import Certificate

NAMESPACE = "kube-public"  # which a reset leaves alone


def encoded(text):
    return base64.b64encode(text.encode()).decode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._reply(*self.server.metrics.answer(urlsplit(self.path).path))

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(200, review | {"request": None, "response": self.server.admit(review["request"])})

    def log_message(self, *_):
        pass

    def _reply(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Extensions(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, metrics):
        super().__init__(("127.0.0.1", 0), Handler)
        self.metrics = metrics
        self.seats = {}  # workload -> the nodes of its next pods
        self.seated = {}  # namespace and name -> node
        self._certificate = Certificate()
        tls = self._certificate.server_context()
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def handle_error(self, *_):
        pass  # the API server drops idle connections, and all of them when it ends

    def admit(self, request):
        """A pod created with `nodeName` is like any bound pod, and its template stays free of pins."""
        response = {"uid": request["uid"], "allowed": True}
        if seats := self.seats.get(workload_of(request["object"])):
            patch = [{"op": "add", "path": "/spec/nodeName", "value": self._seat(request["object"], seats)}]
            response |= {"patchType": "JSONPatch", "patch": encoded(json.dumps(patch))}
        return response

    def _seat(self, pod, seats):
        """With a stale cache the StatefulSet controller asks for a pod twice, which must use up one seat."""
        if not (name := pod["metadata"].get("name")):
            return seats.pop(0)
        if (key := (pod["metadata"]["namespace"], name)) not in self.seated:
            self.seated[key] = seats.pop(0)
        return self.seated[key]

    def register(self, api):
        port = self.server_address[1]
        api.create("Service", f"{NAMESPACE}/bed", spec={"type": "ExternalName", "externalName": "127.0.0.1"})
        service = {"namespace": NAMESPACE, "name": "bed", "port": port}
        served = {"group": GROUP, "version": VERSION, "groupPriorityMinimum": 100, "versionPriority": 100}
        api.create(
            "APIService",
            f"{VERSION}.{GROUP}",
            spec=served | {"service": service, "insecureSkipTLSVerify": True},
        )
        webhook = {
            "name": "seats.bed.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": encoded(self._certificate.pem)},
            "rules": [
                {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
            ],
        }
        api.create("MutatingWebhookConfiguration", "bed", webhooks=[webhook])

"""What `doctor` asks Kubernetes. Each check only reads, and yields what it has seen."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial

from trimtab.config.kubernetes import KubernetesSettings
from trimtab.config.settings import Settings
from trimtab.model.cause import Cause
from trimtab.model.clock import Clock
from trimtab.model.diagnosis import Observation
from trimtab.model.errors import InputError, NotPermitted, PlatformError, Transient
from trimtab.model.kinds.doctor import Access, Checkup, Rival, Setup, Tls, Versions
from trimtab.model.snapshot import Snapshot
from trimtab.platforms.checks import (
    NO_OFFSET,
    WRONG_NAME,
    CertificateFacts,
    ClockOffset,
    certificate_at,
    node_clocks,
    own_clock,
)
from trimtab.platforms.http.client import parsed_url
from trimtab.platforms.http.failure import HttpFailure
from trimtab.platforms.kubernetes.client import KubernetesClient, NotFound, Query, Row
from trimtab.platforms.kubernetes.login import pem_in
from trimtab.platforms.kubernetes.objects import NODES, path_in
from trimtab.platforms.kubernetes.permissions import missing_permissions
from trimtab.platforms.kubernetes.reading.parser import id_of, labels_of, node_of, pod_of
from trimtab.platforms.kubernetes.reading.protections import DO_NOT_DISRUPT, NO_SCALE_DOWN, matches_any
from trimtab.platforms.kubernetes.reading.quantities import moment
from trimtab.platforms.kubernetes.reading.reader import CORE, METADATA_ONLY, METRICS
from trimtab.platforms.kubernetes.reading.translation import NAME
from trimtab.platforms.kubernetes.steering.steerer import Steerer

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
OLDEST = (1, 23)  # the first with both policy/v1 evictions and autoscaling/v2
RENEW = ("kubeadm certs renew all",)
EXPIRED = 10  # OpenSSL's code
PROGRAMS = re.compile(r"(?:^|-)(descheduler|karpenter|cluster-autoscaler|kured)(?:-|$)")
PROGRAM_LABELS = ("app.kubernetes.io/name", "app", "k8s-app", "name")
KARPENTER_LABEL = "karpenter.sh/nodepool"


class KubernetesChecks:
    """The checks of one Kubernetes cluster."""

    name = NAME

    def __init__(
        self, settings: Settings, own: KubernetesSettings, clock: Clock, client: KubernetesClient
    ) -> None:
        self._settings, self._own, self._clock, self._client = settings, own, clock, client
        self._user = "USER"  # before 1.28 the API does not tell

    def login(self) -> Iterator[Observation]:
        name = self._client.login.name
        try:
            self._client.get("/api")
            with suppress(NotFound):
                status = self._client.change("POST", WHO_AM_I, {}).get("status") or {}
                name = self._user = str((status.get("userInfo") or {}).get("username"))
        except InputError as error:
            yield Observation("failed", Cause(Access.LOGIN_IMPOSSIBLE, str(error)))
        except NotPermitted as error:
            yield Observation(
                "failed", Cause(Access.LOGIN_REJECTED, str(error)), (self._kubectl("auth", "whoami"),)
            )
        except PlatformError as error:
            yield Observation(
                "failed", Cause(Access.API_UNREACHABLE, str(error)), (self._kubectl("cluster-info"),)
            )
        else:
            yield Observation("ok", Cause(Access.LOGGED_IN, login=name))

    def tls(self) -> Iterator[Observation]:
        login, now = self._client.login, self._clock.time()
        context, session = login.context, login.session()
        host = parsed_url(session.server).netloc or ""
        if session.server.startswith("http://"):
            yield Observation("warning", Cause(Tls.NO_TLS, host=host))
            return
        own = pem_in(context.user, "client-certificate", login.name)
        if own and (expiry := (mine := CertificateFacts.of(own)).expiry(login.name, now)):
            yield Observation(
                "failed" if mine.until < now else "warning", Cause(Tls.RENEW_BY_KUBEADM, expiry), RENEW
            )
        trust = ("--certificate-authority=ca.crt", "--embed-certs", "--insecure-skip-tls-verify=false")
        set_ca = (
            (self._kubectl("config", "set-cluster", context.cluster_name, *trust),)
            if context.cluster_name
            else ()
        )
        try:
            shown = certificate_at(session.network, session.server, self._own.timeout)
        except HttpFailure as failure:
            if not failure.distrust:
                yield Observation("unchecked", Cause(Tls.CERTIFICATE_UNSEEN, str(failure), host=host))
                return
            why, code = (
                Cause(Tls.CERTIFICATE_UNTRUSTED, failure.distrust.verify_message, host=host),
                failure.distrust.verify_code,
            )
            if code == EXPIRED:
                yield Observation("failed", Cause(Tls.RENEW_BY_KUBEADM, why), RENEW)
            elif code in WRONG_NAME:
                name_it = self._kubectl(
                    "config", "set-cluster", context.cluster_name, "--tls-server-name=kubernetes"
                )
                yield Observation("failed", why, (name_it,) if set_ca else ())
            else:
                yield Observation("failed", Cause(Tls.SET_KUBE_CA, why) if set_ca else why, set_ca)
            return
        if context.cluster.get("insecure-skip-tls-verify"):
            yield Observation(
                "warning", Cause(Tls.SET_KUBE_CA, Cause(Tls.CERTIFICATE_UNVERIFIED, host=host)), set_ca
            )
        elif not shown.expiry(host, now):
            yield Observation("ok", Cause(Tls.CERTIFICATE_TRUSTED, host=host, until=shown.until))
        if expiry := shown.expiry(host, now):
            yield Observation("warning", Cause(Tls.RENEW_BY_KUBEADM, expiry), RENEW)

    def privileges(self, snapshot: Snapshot | None) -> Iterator[Observation]:
        has_metrics = False
        with suppress(NotFound, Transient):  # the read warns of that, and no grant would mend it
            has_metrics = bool(self._client.get(METRICS))
        return missing_permissions(
            self._client, self._settings, self._own, self._user, has_metrics=has_metrics
        )

    def clocks(self) -> Iterator[Observation]:
        """A kubelet stamps its lease by its own clock, several times within the lease's duration."""
        asked = self._clock.time()
        self._client.get("/version")
        if (before := self._client.server_time) is None:
            raise Transient("the API server does not tell the time")
        yield from own_clock(ClockOffset.between(asked, before, self._clock.time()))
        ready = {id_of(row) for row in self._nodes if node_of(row).ready}
        path = path_in("kube-node-lease", "leases", group="/apis/coordination.k8s.io/v1")
        leases = dict(self._client.items(path, lambda row: (row["metadata"]["name"], row.get("spec") or {})))
        after = (self._client.server_time or before) + 1
        offsets = {
            name: ClockOffset(renewed - after, renewed + spec.get("leaseDurationSeconds", 40) - before)
            for name, spec in leases.items()
            if name in ready and (renewed := moment(spec.get("renewTime")))
        }
        yield from node_clocks(offsets, "the API server", NO_OFFSET)
        if unknown := sorted({id_of(row) for row in self._nodes} - offsets.keys()):
            yield Observation("unchecked", Cause(Checkup.NODES_UNCHECKED, nodes=unknown))

    def versions(self) -> Iterator[Observation]:
        if not (release := _release(self._client.get("/version").get("gitVersion"))):
            raise Transient("the API server did not say which version it runs")
        version = "{}.{}".format(*release)
        if release < OLDEST:
            yield Observation(
                "failed", Cause(Versions.VERSION_UNSUPPORTED, version=version, least="{}.{}".format(*OLDEST))
            )
        else:
            yield Observation("ok", Cause(Versions.VERSION_SUPPORTED, version=version))
        others = defaultdict(list)
        for row in self._nodes:
            info = (row.get("status") or {}).get("nodeInfo") or {}
            if (its := _release(info.get("kubeletVersion"))) and its != release:
                others["{}.{}".format(*its)].append(id_of(row))
        for other, nodes in others.items():
            cause = Cause(Versions.KUBELETS_DIFFER, nodes=nodes, version=other, newest=version)
            yield Observation("warning", cause, (self._kubectl("get", "nodes"),))

    def balancers(self) -> Iterator[Observation]:
        found = {}
        for pod in self._pods:
            names = (pod["name"], *(pod["labels"].get(key, "") for key in PROGRAM_LABELS))
            if match := next(filter(None, map(PROGRAMS.search, names)), None):
                found[match[1], pod["namespace"]] = pod
        for (program, namespace), pod in found.items():
            yield self._rival(program, namespace, pod["owner"])
        # A managed Karpenter has no pod in the cluster.
        if "karpenter" not in dict(found.keys()) and any(
            KARPENTER_LABEL in labels_of(row) for row in self._nodes
        ):
            yield self._rival("karpenter", None, {})

    def config(self) -> Iterator[Observation]:
        own, of_nodes = self._own, [labels_of(row) for row in self._nodes]
        of_pods = [pod["labels"] for pod in self._pods]
        namespaces = (
            self._client.items(f"{CORE}/namespaces", id_of) if own.namespaces or own.ignore_namespaces else []
        )
        for key, patterns in (("namespaces", own.namespaces), ("ignore_namespaces", own.ignore_namespaces)):
            for pattern in patterns:
                if not any(matches_any(name, [pattern]) for name in namespaces):
                    yield self._unmatched(key, pattern, "namespaces")
        for key, wanted, bearers, listing in (
            ("node_labels", own.node_labels, of_nodes, ("nodes",)),
            ("labels", own.labels, of_pods, ("pods", "--all-namespaces")),
            ("ignore_labels", own.ignore_labels, of_pods, ("pods", "--all-namespaces")),
        ):
            for label, values in wanted.items():
                if not any(matches_any(labels.get(label), values) for labels in bearers):
                    yield self._unmatched(key, f"{label}={','.join(values)}", *listing, "--show-labels")

    def probe_webhook(self) -> None:
        """By the dry run that a plan makes, so that a replay knows whether pods can be steered."""
        query: Query = {"limit": 1, "fieldSelector": "metadata.namespace!=kube-system"}
        for row in self._client.get(f"{CORE}/pods", query).get("items") or ():
            Steerer(self._client, self._own, self._clock).webhook_answers(pod_of(row))

    @cached_property
    def _nodes(self) -> list[Row]:
        return self._client.items(NODES, lambda row: row)

    @cached_property
    def _pods(self) -> list[Row]:
        """Those that have ended too, as a descheduler often runs as a CronJob."""

        def outline(row: Row) -> Row:
            metadata = row["metadata"]
            owner: Row = next(iter(metadata.get("ownerReferences") or ()), {})
            return {
                "name": metadata["name"],
                "namespace": metadata["namespace"],
                "labels": labels_of(row),
                "owner": owner,
            }

        return self._client.items(f"{CORE}/pods", outline, accept=METADATA_ONLY)

    def _rival(self, program: str, namespace: str | None, owner: Row) -> Observation:
        kubectl = partial(self._kubectl, f"--namespace={namespace}")
        name = str(owner.get("name"))
        if program == "kured":
            pause = kubectl("annotate", "daemonset", name, 'weave.works/kured-node-lock={"nodeID":"manual"}')
            return Observation(
                "warning", Cause(Rival.KURED_RUNS, namespace=namespace), (pause,) if owner else ()
            )
        if program == "descheduler":
            # A Job is named after its CronJob, and a ReplicaSet after its Deployment.
            top = name.rpartition("-")[0]
            stops = {
                "ReplicaSet": kubectl("scale", "deployment", top, "--replicas=0"),
                "Job": kubectl("patch", "cronjob", top, "--patch", '{"spec":{"suspend":true}}')
                if re.search(r"-\d{8}$", name)
                else kubectl("delete", "job", name),
            }
            stop = stops.get(owner.get("kind", ""), kubectl("get", "pods"))
            return Observation("warning", Cause(Rival.DESCHEDULER_RUNS, namespace=namespace), (stop,))
        mark = DO_NOT_DISRUPT if program == "karpenter" else NO_SCALE_DOWN
        cause = Cause(Rival.NODE_AUTOSCALER_RUNS, program=program, namespace=namespace)
        return Observation("warning", cause, (self._kubectl("annotate", "node", "NODE", f"{mark}=true"),))

    def _unmatched(self, key: str, written: str, *listing: str) -> Observation:
        cause = Cause(Setup.PATTERN_MATCHES_NOTHING, setting=f"kubernetes.{key}", name=written)
        return Observation("warning", cause, (self._kubectl("get", *listing),))

    def _kubectl(self, *arguments: str) -> str:
        """For the very cluster that was checked, whichever context is the current one."""
        own = self._own
        file = [f"--kubeconfig={own.kubeconfig}"] if own.kubeconfig else []
        return shlex.join(
            ("kubectl", *file, *([f"--context={own.context}"] if own.context else []), *arguments)
        )


def _release(version: object) -> tuple[int, int] | None:
    match = re.match(r"v?(\d+)\.(\d+)", str(version))
    return (int(match[1]), int(match[2])) if match else None

"""What a Kubernetes cluster says of its pods and nodes, and of evictions."""

from trimtab.model.kinds.kubernetes import (
    EvictionRisk,
    EvictionWaits,
    KubernetesNodeIs,
    KubernetesWarning,
    NoEviction,
    NoSurge,
    PodPin,
    PodRule,
)
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    # The pods and nodes of Kubernetes.
    NoEviction.OWN_POD: "trimtab runs in it",
    NoEviction.NAMESPACE_NOT_LISTED: "kubernetes.namespaces does not list {namespace}",
    NoEviction.NAMESPACE_IGNORED: "kubernetes.ignore_namespaces lists {namespace}",
    NoEviction.LABEL_NOT_MATCHED: "Its label {label} does not match {setting}",
    NoEviction.LABEL_IGNORED: "Its label {label} matches kubernetes.ignore_labels",
    NoEviction.ANNOTATED: "It is annotated {annotation}[={value}]",
    NoEviction.ANNOTATED_FOR_A_TIME: "{annotation} protects it for another {seconds:duration}",
    NoEviction.NO_CONTROLLER: "It has no controller, so nothing would replace it",
    NoEviction.CONTROLLER_GONE: "Its {controller} is gone or being deleted, so nothing would replace it",
    NoEviction.TEMPLATE_NODE_NAME: "Its template has nodeName {node}",
    NoEviction.OTHER_SCHEDULER: "It is scheduled by {scheduler}, so trimtab cannot tell where it fits",
    NoEviction.FIT_UNKNOWN: "It has {field}, so trimtab cannot tell where it fits",
    NoEviction.CLAIM_UNBOUND: "Its PersistentVolumeClaim {claim} is unbound or being deleted",
    NoEviction.LOCAL_VOLUME: "Its volume {claim} is local to {node}",
    NoEviction.VOLUME_SHARED: "It shares the single-node volume {claim} with {workloads}",
    NoEviction.LOCAL_STORAGE: "An eviction would lose the data in its {type} volume {volume}",
    NoEviction.JOB_WOULD_FAIL: "Its Job has no retry left, so an eviction would fail it for good",
    NoEviction.SEVERAL_PDBS: "Kubernetes evicts no pod that several PodDisruptionBudgets select: {pdbs}",
    NoEviction.PDB_NOT_COUNTED: (
        "The PodDisruptionBudget {pdb} allows no eviction until its controller has counted the pods"
    ),
    NoEviction.PDB_BLOCKS: (
        "The PodDisruptionBudget {pdb} allows no eviction ({healthy} healthy, {needed} needed)",
        "To start the replacement first, {remedy}",
    ),
    NoEviction.CANNOT_SURGE: "It is a single replica, and its replacement cannot be started first",
    NoSurge.NOT_A_DEPLOYMENT: "Only a Deployment can be scaled for that",
    NoSurge.HPA_SETS_REPLICAS: "A HorizontalPodAutoscaler sets its replicas",
    NoSurge.SINGLE_NODE_VOLUME: "Its volume attaches to one node only",
    NoSurge.GITOPS_MANAGED: (
        "A GitOps tool manages its Deployment",
        "If that leaves the replicas alone, {remedy}",
    ),
    NoSurge.DEPLOYMENT_OWNED: "Another controller manages its Deployment",
    NoSurge.RECREATE_STRATEGY: "Its Deployment's strategy is Recreate, so two must not run at once",
    NoSurge.MAX_SURGE_ZERO: "Its Deployment's maxSurge is 0, so two must not run at once",
    NoSurge.DEPLOYMENT_CHANGING: "Its Deployment is being scaled or rolled out",
    EvictionRisk.NODE_ANNOTATED: "Its node is annotated {annotation}",
    EvictionRisk.SYSTEM_CRITICAL: ("It has a system-critical priority", "To balance it too, {remedy}"),
    EvictionRisk.POD_NOT_READY: "It is not Ready",
    EvictionRisk.TEMPLATE_CHANGED: "Its replacement would be of a newer template",
    EvictionRisk.ROLLOUT_UNDER_WAY: "A rollout is under way",
    EvictionRisk.KUBE_SYSTEM: ("It is in kube-system", "To balance it too, {remedy}"),
    EvictionRisk.CONTROLLER_UNKNOWN: "trimtab cannot tell how a {controller} replaces its pods",
    EvictionRisk.JOB_LOSES_WORK: ("Its Job would lose the work done so far", "To balance it too, {remedy}"),
    EvictionRisk.SINGLE_REPLICA: ("It is the only Ready replica", "To balance it too, {remedy}"),
    EvictionRisk.SIBLING_NOT_READY: "{workload}, of the same owner, is not Ready",
    EvictionRisk.SIBLING_NOT_AVAILABLE: "{workload} must stay Ready for {seconds:duration} to be Available",
    EvictionRisk.REPLICAS_MISSING: "Only {ready} of its owner's {replicas:count pod} {ready:is/are} Ready",
    EvictionRisk.POD_TOO_YOUNG: "It is younger than kubernetes.min_pod_age, {seconds:duration}",
    PodPin.NODE_SELECTOR: "Its nodeSelector asks for {selector}",
    PodPin.NODE_AFFINITY: "Its node affinity asks for {terms:or}",
    PodPin.TAINT_NOT_TOLERATED: "It does not tolerate the taint {taints:or}",
    PodPin.VOLUME_AFFINITY: "Its volume {claim} needs {terms:or}",
    PodPin.VOLUME_ZONE: "Its volume {claim} is in {zones}",
    PodPin.VOLUME_DRIVER: "Its volume {claim} needs the CSI driver {driver}",
    PodPin.REPELLED_BY_FIXED_POD: "It must stay apart from a DaemonSet's pod or a terminating one",
    PodPin.NODE_LACKS_TOPOLOGY: "Its node has no label {topology}, so nodes with that label cannot be judged",
    PodPin.NEAR_FIXED_PODS: "It must stay near pods that are never evicted",
    PodPin.AFFINITY_MET_NOWHERE: "No pod meets its affinity",
    PodPin.NEEDS_TOPOLOGY_LABEL: "It needs a node with the label {topology}",
    PodPin.SELF_AFFINITY: "Its affinity selects itself, so it may only join the pods that are there now",
    PodPin.SPREAD_COUNTS_OTHERS: (
        "It stays in its domain, as its spread counts a DaemonSet's pods, or not its own"
    ),
    PodRule.POD_AFFINITY: "{owner} has affinity[ to {selector}] by {topology}",
    PodRule.POD_ANTI_AFFINITY: "{owner} has anti-affinity[ to {selector}] by {topology}",
    PodRule.TOPOLOGY_SPREAD: "{owner} has a topology spread constraint by {topology}",
    KubernetesNodeIs.NODE_NOT_READY: "It is not Ready",
    KubernetesNodeIs.SCALE_IN_CORDON: "A scale-in is removing it",
    KubernetesNodeIs.ABOUT_TO_BE_REMOVED: "It is about to be removed",
    KubernetesNodeIs.TOLERATED_BY_NONE: "No pod tolerates {taints}",
    KubernetesNodeIs.CONTROL_PLANE: "It is a control-plane node",
    KubernetesNodeIs.VOTERS_HIDDEN: (
        "MicroK8s does not say which {voters} servers vote, so only one may be down or drained at a time"
    ),
    KubernetesNodeIs.CONTROL_PLANE_OFF: (
        "It is a tainted control-plane node, and kubernetes.control_plane is off"
    ),
    KubernetesNodeIs.KEPT_FOR_POD: "It has the pod {workload}:",
    KubernetesNodeIs.HOST_PATH_DATA: "It has data in the hostPath volume {volume}",
    KubernetesNodeIs.VOLUMES_UNPLACED: (
        "No nodeAffinity or pod tells which node holds the hostPath {volumes:volume/volumes} {volumes}"
    ),
    KubernetesNodeIs.VOLUMES_UNREAD: "The PersistentVolumes could not be listed",
    KubernetesWarning.NO_METRICS_SERVER: "The cluster has no metrics server",
    KubernetesWarning.METRICS_UNREAD: "metrics.k8s.io could not be read",
    KubernetesWarning.NO_RECENT_METRICS: "There are no recent metrics of [{nodes}][{workloads}]",
    KubernetesWarning.REQUESTS_STAND_IN: "Requests stand in for use",
    KubernetesWarning.NO_USE_KNOWN: (
        "No use is known, so nothing is balanced, and a drain goes by requests",
        "To balance by requests, {remedy}",
    ),
    KubernetesWarning.LAST_SAMPLES_STAND_IN: "The last samples stand in for now",
    KubernetesWarning.NODES_WITHOUT_METRICS: "Only a drain moves pods to or from {nodes:or}",
    KubernetesWarning.PODS_WITHOUT_METRICS: "Balancing leaves {count:one pod/some pods} alone for now",
    KubernetesWarning.PODS_BLOCKED: "{workloads} cannot be evicted now",
    KubernetesWarning.MORE_PDBS_BLOCK: (
        "{count:count more PodDisruptionBudget} {count:blocks/block} evictions"
    ),
    KubernetesWarning.SETTINGS_UNUSED: "Kubernetes has no use for {settings} in the config",
    EvictionWaits.CORDON_TAINT_LINGERS: "{node} still has the taint of a lifted cordon",
    EvictionWaits.PDB_EXHAUSTED: (
        "The {pdbs:PodDisruptionBudget/PodDisruptionBudgets} {pdbs} {pdbs:allows/allow} no eviction now"
    ),
}

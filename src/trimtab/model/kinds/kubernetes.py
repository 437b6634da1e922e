"""What a Kubernetes cluster says of its pods and nodes, and of evictions."""

from enum import auto

from trimtab.model.cause import Kind


class NoEviction(Kind):
    """Why a pod is not evicted, unless a person asks for a drain whose terms allow it."""

    OWN_POD = auto()
    NAMESPACE_NOT_LISTED = auto()
    NAMESPACE_IGNORED = auto()
    LABEL_NOT_MATCHED = auto()
    LABEL_IGNORED = auto()
    ANNOTATED = auto()
    ANNOTATED_FOR_A_TIME = auto()
    NO_CONTROLLER = auto()
    CONTROLLER_GONE = auto()
    TEMPLATE_NODE_NAME = auto()
    OTHER_SCHEDULER = auto()
    FIT_UNKNOWN = auto()
    CLAIM_UNBOUND = auto()
    LOCAL_VOLUME = auto()
    VOLUME_SHARED = auto()
    LOCAL_STORAGE = auto()
    JOB_WOULD_FAIL = auto()
    SEVERAL_PDBS = auto()
    PDB_NOT_COUNTED = auto()
    PDB_BLOCKS = auto()
    CANNOT_SURGE = auto()


class NoSurge(Kind):
    """Why a single replica's replacement cannot be started before it is evicted."""

    NOT_A_DEPLOYMENT = auto()
    HPA_SETS_REPLICAS = auto()
    SINGLE_NODE_VOLUME = auto()
    GITOPS_MANAGED = auto()
    DEPLOYMENT_OWNED = auto()
    RECREATE_STRATEGY = auto()
    MAX_SURGE_ZERO = auto()
    DEPLOYMENT_CHANGING = auto()


class EvictionRisk(Kind):
    """Why only a drain evicts a pod."""

    NODE_ANNOTATED = auto()
    SYSTEM_CRITICAL = auto()
    POD_NOT_READY = auto()
    TEMPLATE_CHANGED = auto()
    ROLLOUT_UNDER_WAY = auto()
    KUBE_SYSTEM = auto()
    CONTROLLER_UNKNOWN = auto()
    JOB_LOSES_WORK = auto()
    SINGLE_REPLICA = auto()
    SIBLING_NOT_READY = auto()
    SIBLING_NOT_AVAILABLE = auto()
    REPLICAS_MISSING = auto()
    POD_TOO_YOUNG = auto()


class PodPin(Kind):
    """Why a pod may run on some nodes only."""

    NODE_SELECTOR = auto()
    NODE_AFFINITY = auto()
    TAINT_NOT_TOLERATED = auto()
    VOLUME_AFFINITY = auto()
    VOLUME_ZONE = auto()
    VOLUME_DRIVER = auto()
    REPELLED_BY_FIXED_POD = auto()
    NODE_LACKS_TOPOLOGY = auto()
    NEAR_FIXED_PODS = auto()
    AFFINITY_MET_NOWHERE = auto()
    NEEDS_TOPOLOGY_LABEL = auto()
    SELF_AFFINITY = auto()
    SPREAD_COUNTS_OTHERS = auto()


class PodRule(Kind):
    """The term of a pod's spec that a rule or a pin comes from."""

    POD_AFFINITY = auto()
    POD_ANTI_AFFINITY = auto()
    TOPOLOGY_SPREAD = auto()


class KubernetesNodeIs(Kind):
    """Why a node takes no pods, or must not be removed."""

    NODE_NOT_READY = auto()
    SCALE_IN_CORDON = auto()
    ABOUT_TO_BE_REMOVED = auto()
    TOLERATED_BY_NONE = auto()
    CONTROL_PLANE = auto()
    VOTERS_HIDDEN = auto()
    CONTROL_PLANE_OFF = auto()
    KEPT_FOR_POD = auto()
    HOST_PATH_DATA = auto()
    VOLUMES_UNPLACED = auto()
    VOLUMES_UNREAD = auto()


class KubernetesWarning(Kind):
    """What a read lacks, and what keeps pods from being evicted."""

    NO_METRICS_SERVER = auto()
    METRICS_UNREAD = auto()
    NO_RECENT_METRICS = auto()
    REQUESTS_STAND_IN = auto()
    NO_USE_KNOWN = auto()
    LAST_SAMPLES_STAND_IN = auto()
    NODES_WITHOUT_METRICS = auto()
    PODS_WITHOUT_METRICS = auto()
    PODS_BLOCKED = auto()
    MORE_PDBS_BLOCK = auto()
    SETTINGS_UNUSED = auto()


class EvictionWaits(Kind):
    """Why an eviction is put off."""

    CORDON_TAINT_LINGERS = auto()
    PDB_EXHAUSTED = auto()

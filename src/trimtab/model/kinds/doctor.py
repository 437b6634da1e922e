"""What `doctor` finds."""

from enum import auto

from trimtab.model.cause import Kind


class SecretFile(Kind):
    """Who else can get at a file that holds a secret."""

    SECRET_READABLE = auto()
    SECRET_WRITABLE = auto()
    SECRET_OF_OTHER_USER = auto()
    SECRET_EXPOSED = auto()


class Checkup(Kind):
    """What holds for a whole check, or for all of them."""

    CHECK_ERROR = auto()
    CHECK_CRASHED = auto()
    NEEDS_LOGIN = auto()
    NEEDS_READ = auto()
    NODES_UNCHECKED = auto()
    CHECKS_FAILED = auto()
    NO_CHECK_FAILED = auto()
    CHECKS_WARN = auto()
    CHECKS_NOT_MADE = auto()
    BUNDLE_SAVED = auto()
    BUNDLE_HAS_NAMES = auto()


class Access(Kind):
    """Whether the login works, and what it may do."""

    LOGGED_IN = auto()
    LOGIN_IMPOSSIBLE = auto()
    SECRET_FILE_MISSING = auto()
    API_UNREACHABLE = auto()
    TOKEN_REJECTED = auto()
    LOGIN_REJECTED = auto()
    ALL_GRANTED = auto()
    GRANTS_MISSING = auto()
    TOKEN_NEEDS_OWN_GRANT = auto()
    HIDDEN_BY_ACL = auto()
    RBAC_MISSING = auto()
    NEEDED_TO_READ = auto()
    NEEDED_TO_MOVE = auto()
    NEEDED_TO_CORDON = auto()
    NEEDED_FOR_LEASES = auto()
    NEEDED_FOR_SETTING = auto()
    NEEDED_FOR_RECORDS = auto()
    NEEDED_FOR_CONSTRAINTS = auto()
    NEEDED_FOR_USE = auto()
    NEEDED_FOR_EVENTS = auto()


class Tls(Kind):
    """What is right or wrong with a certificate."""

    CERTIFICATE_TRUSTED = auto()
    CERTIFICATE_UNSEEN = auto()
    CERTIFICATE_ASLEEP = auto()
    CERTIFICATE_UNTRUSTED = auto()
    CERTIFICATE_OF_OTHER_NAME = auto()
    CERTIFICATE_NOT_LISTED = auto()
    CERTIFICATE_EXPIRED = auto()
    CERTIFICATE_EXPIRES = auto()
    CERTIFICATE_UNVERIFIED = auto()
    NO_TLS = auto()
    FETCH_CA = auto()
    PIN_FINGERPRINT = auto()
    RENEW_ON_NODE = auto()
    RENEW_BY_KUBEADM = auto()
    SET_KUBE_CA = auto()


class Clocks(Kind):
    """How far clocks are apart. `seconds` is positive."""

    CLOCKS_AGREE = auto()
    OWN_CLOCK_OFF = auto()
    NODE_CLOCKS_OFF = auto()


class Versions(Kind):
    """Which releases a cluster runs."""

    VERSION_SUPPORTED = auto()
    VERSION_UNSUPPORTED = auto()
    VERSION_UNTESTED = auto()
    NO_NESTED_POOLS = auto()
    VERSIONS_MIXED = auto()
    MAJOR_VERSIONS_MIXED = auto()
    KUBELETS_DIFFER = auto()


class Setup(Kind):
    """The state directory, the config and the read of the cluster."""

    SECRETS_PRIVATE = auto()
    SECRET_FILES_UNSEEN = auto()
    NO_SECRET_FILE = auto()
    STATE_WRITABLE = auto()
    STATE_CAN_BE_MADE = auto()
    STATE_UNWRITABLE = auto()
    STATE_NOT_A_DIRECTORY = auto()
    STATE_NEARLY_FULL = auto()
    STATE_OPEN_TO_ALL = auto()
    STATE_OF_OTHER_USER = auto()
    JOURNAL_UNREADABLE = auto()
    NAMES_ALL_MATCH = auto()
    GOAL_IMPOSSIBLE = auto()
    PATTERN_MATCHES_NOTHING = auto()
    CLUSTER_READ = auto()
    NODES_OFFLINE = auto()
    CLUSTER_UNREAD = auto()
    ALL_CAN_DRAIN = auto()
    DRAINS_BLOCKED = auto()
    DRAINS_UNPLANNED = auto()


class Rival(Kind):
    """Others that move workloads or restart nodes."""

    NO_OTHER_BALANCER = auto()
    CRS_BALANCES = auto()
    STEADY_MIGRATIONS = auto()
    OTHER_TRIMTAB = auto()
    DESCHEDULER_RUNS = auto()
    NODE_AUTOSCALER_RUNS = auto()
    KURED_RUNS = auto()


class Waking(Kind):
    """Whether hosts could be restarted, switched off and woken."""

    REBOOTS_NOT_GRANTED = auto()
    POWER_HOST_UNKNOWN = auto()
    MAC_UNREAD = auto()
    WAKE_UNUSABLE = auto()
    CONTROLLER_FINGERPRINT = auto()
    WAKE_SHARED = auto()
    OTHER_HOSTS_CONTROLLER = auto()
    POWER_STATE_UNTOLD = auto()
    WAKE_READY = auto()

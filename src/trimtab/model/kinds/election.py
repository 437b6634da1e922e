"""Who else may change the cluster. A rival has the fact `process` here, or `holder` on another machine."""

from enum import auto

from trimtab.model.cause import Kind


class Leader(Kind):
    """Why this process may not act now, or cannot keep others from acting."""

    OTHER_COMMAND = auto()
    CLUSTER_TAKEN = auto()
    COMMAND_ACTS = auto()
    DAEMON_ACTS = auto()
    OTHER_DAEMON = auto()
    OTHER_SCALER = auto()
    LEASE_UNREAD = auto()
    WAITED_IN_VAIN = auto()
    NO_HA_MASTER = auto()
    NOT_HA_MASTER = auto()
    NO_COMMAND_LEASE = auto()
    NO_DAEMON_LEASE = auto()
    NO_SCALER_LEASE = auto()

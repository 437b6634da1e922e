"""Two clusters as one: hosts, and the nodes that run in their guests."""

from enum import auto

from trimtab.model.cause import Kind


class Layer(Kind):
    """How the layers are matched, and what one means for the other."""

    HOST_UNKNOWN = auto()
    NO_GUEST_MATCHES = auto()
    GUEST_CLAIMED_TWICE = auto()
    GUESTS_ALIKE = auto()
    OTHER_UUID = auto()
    KNOWN_HOSTS_ONLY = auto()
    INNER_UNREAD = auto()
    HELD_WHILE_UNREAD = auto()
    GUEST_STRANDED = auto()
    REPLICA_OF = auto()
    HOLD_ALL_REPLICAS = auto()
    SHARE_A_ROLE = auto()
    MOVES_ONLY_GUESTS = auto()
    NO_HOST_DRAINED = auto()


class Shutdown(Kind):
    """What becomes of a guest that cannot leave a drained host."""

    NODE_NOT_DRAINABLE = auto()
    NODE_MUST_STAY = auto()
    SHUTDOWN_FORBIDDEN = auto()
    OTHERS_MUST_RUN = auto()
    SHUTDOWN_NOT_ASKED = auto()
    RUNS_TRIMTAB = auto()
    WILL_SHUT_DOWN = auto()
    NO_LONGER_A_NODE = auto()
    GUEST_ELSEWHERE = auto()
    GUEST_UNSETTLED = auto()
    INNER_NOT_READ = auto()

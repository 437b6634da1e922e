"""Why a policy decided on a count, what came of it, and what else the scaler reports."""

from enum import auto

from trimtab.model.cause import Kind


class MissingData(Kind):
    """What a round could not read or use, and what follows from that."""

    QUERY_FAILED = auto()
    QUERY_UNANSWERED = auto()
    QUERY_EMPTY = auto()
    QUERY_NAN = auto()
    QUERY_INFINITE = auto()
    QUERY_NOT_NUMERIC = auto()
    SEVERAL_SERIES = auto()
    MEMBERS_UNREAD = auto()
    COUNT_UNREAD = auto()
    NOTHING_REMOVED = auto()
    COUNTS_AS_IDLE = auto()


class RuleVerdict(Kind):
    """What a scaling rule asked for."""

    RULE_KEEPS = auto()
    RULE_ASKS = auto()
    RULE_DROPS = auto()
    RULE_DROPS_NONE = auto()
    DROPS_IGNORED = auto()


class RuleFault(Kind):
    """Why a scaling rule gave no count."""

    RULE_RAISED = auto()
    RULE_TOO_SLOW = auto()
    RULE_TOO_LARGE = auto()
    SANDBOX_FAILED = auto()
    OUTPUT_TOO_LONG = auto()
    OUTPUT_NOT_PLAIN = auto()
    COUNT_NOT_A_NUMBER = auto()
    DROPS_NOT_A_LIST = auto()


class TargetNeed(Kind):
    """What a target needs, and what slows it on its way there."""

    TARGET_NEEDS = auto()
    TARGET_MET = auto()
    ONLY_SCHEDULES = auto()
    NEED_TOO_RECENT = auto()
    GROWTH_PACED = auto()
    SHRINKING_PACED = auto()


class CountLimit(Kind):
    """The limits that a policy sets to a group's count."""

    AT_MINIMUM = auto()
    AT_MAXIMUM = auto()
    ONLY_LIMITS = auto()


class Decided(Kind):
    """A decision as the log tells it. Its reason and its detail are behind it."""

    COUNT_STAYS = auto()
    GROUP_LEFT_ALONE = auto()
    SCALING = auto()
    SCALED = auto()
    WOULD_SCALE = auto()
    YET_TO_SCALE = auto()
    CANNOT_SCALE = auto()
    GROUP_HELD = auto()
    RULE_PRINTED = auto()


class Resize(Kind):
    """Why a change of a count waits, fails or is called off."""

    ORCHESTRATOR_MINIMUM = auto()
    ORCHESTRATOR_MAXIMUM = auto()
    ORCHESTRATOR_BUSY = auto()
    RESIZE_UNDER_WAY = auto()
    REMOVAL_UNDER_WAY = auto()
    SCALING_PAUSED = auto()
    RESIZE_FAILED = auto()
    RESIZE_BACKOFF = auto()
    GROWS_AGAIN = auto()
    SHRINKS_NEXT = auto()
    POLICY_ENDED = auto()
    SCALER_IDLE = auto()


class Shrink(Kind):
    """The steps of a scale-in, and why one is undone."""

    DRAINING_TO_SHRINK = auto()
    NODES_REMOVED = auto()
    NODELESS_REMOVED = auto()
    REMOVED_UNDRAINED = auto()
    NOT_REMOVED = auto()
    REMOVAL_UNDONE = auto()
    REMOVAL_UNFINISHED = auto()
    UNCORDONED_MEANWHILE = auto()
    DROP_IN_DOUBT = auto()
    MACHINE_STILL_THERE = auto()
    NODE_OBJECT_STAYS = auto()


class ShrinkObstacle(Kind):
    """Why a scale-in does not begin, or passes a node over."""

    NO_NODE_REMOVABLE = auto()
    OBSTACLES_ALIKE = auto()
    NODE_NOT_EMPTIED = auto()
    NODE_LEFT_CLUSTER = auto()
    TOO_FEW_WORKING = auto()
    REMOVAL_NEEDS_APPROVAL = auto()
    NO_NODE_FOUND = auto()
    NO_MACHINE_MATCHES = auto()
    NODELESS_KEPT = auto()
    NODE_NEVER_SEEN = auto()
    NODE_DELETED = auto()
    DRY_RUN_HIDES_NODES = auto()
    DRY_RUN_MAY_HIDE_NODES = auto()
    DRY_RUN_NEEDS_APPROVAL = auto()
    DRY_RUN_HIDES_NAMES = auto()


class AfterGrowth(Kind):
    """The balancing that follows when a node group has grown."""

    GROWTH_BALANCED = auto()
    GROWTH_BEING_BALANCED = auto()
    GROWTH_NOT_BALANCED = auto()
    GROWTH_LEFT_TO_DAEMON = auto()
    NODES_NOT_JOINED = auto()


class NodeOutage(Kind):
    """What becomes of the Node objects of nodes that stay unreachable."""

    NODE_OBJECT_DELETED = auto()
    NODE_OBJECT_KEPT = auto()
    NODE_OBJECTS_NOT_DELETED = auto()
    DELETIONS_CAPPED = auto()
    GROUP_OUTAGE = auto()
    CLUSTER_OUTAGE = auto()


class RoundWarning(Kind):
    """What went wrong beside the decisions of a round."""

    IN_POLICY = auto()
    OF_GROUP = auto()
    GROUP_NOT_LISTED = auto()
    PAST_UNREAD = auto()
    OPTIMIZER_NOT_LEARNING = auto()
    MONITORING_NOT_INSTALLED = auto()
    MONITORING_NOT_CONFIGURED = auto()
    MINIMUM_ASSUMED = auto()
    MINIMUMS_ASSUMED = auto()
    ROUNDS_MISSED = auto()
    ROUNDS_TROUBLED = auto()
    STATE_DISCARDED = auto()


class ScalerState(Kind):
    """What the scaling loop as a whole is doing."""

    POLICIES_RUN = auto()
    POLICIES_OBSERVED = auto()
    NO_POLICY_RUNS = auto()
    SCALER_STANDS_BY = auto()
    SCALER_FAILS = auto()
    POLICY_STARTED = auto()
    POLICY_STOPPED = auto()
    POLICY_NOT_RESUMED = auto()
    POLICIES_NOT_RELOADED = auto()
    SCALING_NOT_RELOADED = auto()
    SCALER_KEEPS_CLUSTER = auto()
    STATE_NOT_FOUND_YET = auto()
    LEFT_TO_NEXT_START = auto()
    POST_REFUSED = auto()

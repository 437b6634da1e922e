"""Whether the workloads of failed nodes could restart, and what `status` and `check` conclude."""

from trimtab.model.kinds.failover import Conclusion, Failover
from trimtab.text.sentences import Sentences

UNPLACED = "[, not counting {unplaced:count node} whose host is not known]"

SENTENCES: Sentences = {
    # Whether the workloads of failed nodes could restart.
    Failover.IF_FAILED: "There is no headroom for a failure of {failing}",
    Failover.NO_MOVE_GIVES_HEADROOM: "No safe {MOVE} was found that helps",
    Failover.HEADROOM_GIVEN_UP: "This plan gives up the failover headroom of {nodes}",
    Failover.LOSES_HEADROOM: "It would lose the failover headroom of {nodes}",
    Failover.BALANCE_LOSES_HEADROOM: (
        "The moves found to balance it would lose the failover headroom of {nodes}"
    ),
    Failover.HEADROOM_NOT_JUDGED: "Failover headroom is not judged here, unless --to names the node",
    Failover.BETTER_LOSE_HEADROOM: (
        "The nodes with less load would lose failover headroom, and no more were tried"
    ),
    Failover.NO_HEADROOM_KEPT: (
        "No failover headroom is kept for {workloads}, which could not restart elsewhere"
    ),
    Failover.FAILURES_SAMPLED: (
        "There are too many sets of {size} nodes to try all. Besides each node alone, {tried} were tried:"
        " those of the nodes with the most memory, and each other node with those"
    ),
    Failover.ONLY_SERVER: "It runs the only control plane, so nothing would restart its pods",
    Failover.DOWN_ALREADY: "It is down already",
    Failover.NODE_BOUND: "{workload} cannot restart elsewhere",
    Failover.BOUND_BY_DISK_OR_PIN: "It has a local disk, or is pinned to one node",
    Failover.NO_NODE_LEFT: "No other node can take {workloads}",
    Failover.NOWHERE_TO_RESTART: "{workloads} {workloads:has/have, as one group,} nowhere to restart",
    Failover.NO_ROOM_TO_RESTART: (
        "Restarting {workloads} needs {short_by:amount} more {resource:by-mode} on {nodes:or}"
    ),
    Failover.TOO_FEW_PLACES: (
        "Rule {rule} keeps its members apart, which leaves {places:count place} for {workloads}"
    ),
    Failover.NO_PACKING: (
        "There is no way to fit {workloads} with the rest into the room on {nodes}[, under "
        "{rules:rule/rules} {rules}]"
    ),
    Failover.NO_PACKING_FOUND: (
        "No way was found to fit {workloads} with the rest into the room on {nodes}[, under "
        "{rules:rule/rules} {rules}]"
    ),
    Failover.RULE_CONFINES: "Rule {rule} keeps it off the other nodes",
    Failover.APART_AND_TOGETHER: "Rule {rule} keeps it apart from those that it must be together with",
    Failover.UNMEASURED_TARGETS: "The load on {nodes} is unknown, so nothing restarts there",
    Failover.USE_GUESSED: "The use of {workloads} is unknown",
    Failover.GROWTH_UNKNOWN: "That holds only if shared or swapped memory grows more than is likely",
    Failover.NOT_RESTARTED: (
        "Nothing would restart {workloads} after a failure, as HA does not protect {workloads:it/them}"
    ),
    Failover.RESTART_ASSUMED: "{workloads} may not be moved. A restart on another node is assumed to work",
    Failover.NO_LIMITS: "No limits are set on {nodes}, so any load counts as fitting there",
    Failover.HIDDEN_LEFT_OUT: (
        "Guests that the login cannot see are left out, and so are the devices that they use"
    ),
    Failover.NEEDS_QUORUM: "Nothing would restart until quorum is restored",
    Failover.CANNOT_RESTART: "{workloads} cannot restart",
    # The verdicts of `status` and `check`.
    Conclusion.CLUSTER_SIZE: (
        "{online} of {total:count {NODE}} {online:is/are} online, with {count:count {WORKLOAD}}"
    ),
    Conclusion.OPEN_PROBLEMS: "{count:count open problem}",
    Conclusion.NO_OPEN_PROBLEM: "No open problem",
    Conclusion.NODES_WITH_HEADROOM: ("{count} of {total:count node} {count:has/have} failover headroom"),
    Conclusion.SETS_WITHOUT_HEADROOM: (
        "The cluster could not absorb {count:count further failure} of up to {at_once} nodes at once"
    ),
    Conclusion.NO_SET_WITHOUT_HEADROOM: (
        "No further failure of up to {at_once} nodes at once was found that the cluster could not absorb"
    ),
    Conclusion.NODES_DOWN: "{nodes} {nodes:is/are} down",
    Conclusion.RESTARTS_BY_HAND: (
        "Nothing would restart {count:count {WORKLOAD}}[, counting {unsure} whose state is no longer known]"
    ),
    Conclusion.VIOLATIONS: "{count:count constraint} {count:is/are} violated",
    Conclusion.NO_VIOLATION: "No constraint is violated",
    Conclusion.HOST_IS_SINGLE_POINT: "Losing {nodes:or} would take out a quorum or a replicated service"
    + UNPLACED,
    Conclusion.NO_HOST_IS_SINGLE_POINT: "No one host holds a quorum or all of a replicated service"
    + UNPLACED,
}

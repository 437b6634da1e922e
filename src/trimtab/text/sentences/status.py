"""The verdicts of `status` and `check`."""

from trimtab.model.kinds.status import Conclusion
from trimtab.text.sentences import Sentences

UNPLACED = "[, not counting {unplaced:count node} whose host is not known]"

SENTENCES: Sentences = {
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
    Conclusion.RESTARTS_BY_HAND: "Nothing would restart {count:count {WORKLOAD}}",
    Conclusion.VIOLATIONS: "{count:count constraint} {count:is/are} violated",
    Conclusion.NO_VIOLATION: "No constraint is violated",
    Conclusion.HOST_IS_SINGLE_POINT: "Losing {nodes:or} would take out a quorum or a replicated service"
    + UNPLACED,
    Conclusion.NO_HOST_IS_SINGLE_POINT: "No one host holds a quorum or all of a replicated service"
    + UNPLACED,
}

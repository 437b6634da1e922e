"""What a plan says of itself as a whole."""

from trimtab.model.kinds.verdict import Caveat, Cost, Summary
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Summary.MOVES_PLANNED: "{moves:count {MOVE}}",
    Summary.NOTHING_TO_MOVE: "Nothing to move",
    Summary.NO_MOVE_HELPS: "No {MOVE} helps",
    Summary.NOTHING_MOVED: "Nothing is moved",
    Summary.NODES_EMPTIED: "{nodes} will be empty",
    Summary.CANNOT_LEAVE: "{count:count {WORKLOAD}} cannot leave {nodes}",
    Summary.SPREAD_WITHIN: (
        "{resource:title} spread: [{before:points} -> ]{after:points} points, within the tolerance of "
        "{tolerance}"
    ),
    Summary.SPREAD_ABOVE: (
        "{resource:title} spread: [{before:points} -> ]{after:points} points, above the tolerance of "
        "{tolerance}"
    ),
    Summary.LIMITS_EXCEEDED: "{count:count limit} {count:is/are} still exceeded",
    Summary.CONSTRAINTS_VIOLATED: "{count:count constraint} {count:is/are} still violated",
    Summary.NOT_RETURNED: "{count:count {WORKLOAD}} cannot return",
    Summary.WITHOUT_HEADROOM: "{count:count node} {count:has/have} no failover headroom",
    Summary.CUT_SHORT: "The {limit} cut the plan short",
    Summary.BELOW_THRESHOLD: (
        "{resource:title} balancing starts once a node reaches the threshold of {threshold}%[. {node} is "
        "highest at {load:percent}, and the spread is {spread:points} points]"
    ),
    Summary.NODES_BARRED: "{nodes} {nodes:takes/take} no optional moves",
    Summary.REUNITES: "The first {moves:move reunites/moves reunite} {rules}",
    Summary.ALREADY_MADE: "{made} of the plan's {moves:count move} {made:was/were} made already",
    Summary.CAN_SWITCH_OFF: "{nodes} could be switched off",
    Summary.NONE_TO_SWITCH_OFF: "No node could be switched off",
    Summary.NO_MORE_MAY_GO: "[Other nodes have to stay{spared:/}]",
    Summary.NO_MORE_FOUND: (
        "No way was found to spare any node that stays on, at a fill of {fill:percent}[, with N+{failover}]"
        "[, in {max_moves:count move}][, in {max_cost} s]"
    ),
    Summary.NODES_KEPT_ON: "{nodes} must stay on for {WORKLOAD}s that may not move",
    Cost.COST_OPTIMAL: (
        "Cost: {cost} s of {MOVE}s, which is optimal[: it meets the proven lower bound of {bound} s]"
    ),
    Cost.COST_UNBOUNDED: "Cost: {cost} s of {MOVE}s. No lower bound is proven",
    Cost.COST_PARTIAL: "Cost: {cost} s of {MOVE}s. Reaching every goal costs at least {bound} s",
    Cost.COST_ABOVE_BOUND: (
        "Cost: {cost} s of {MOVE}s, [{gap:percent} ]above the proven lower bound of {bound} s"
    ),
    Caveat.NODES_UNMEASURED: "The load on {nodes} is unknown, so nothing moves there or from there",
    Caveat.TOPOLOGY_MISSING: (
        "Rule {rule} holds per node, as no node has the label '{label}'[. Did you mean '{closest}'?]"
    ),
    Caveat.NODE_ADDED: "What if: {node} is added, like {model}",
    Caveat.NODE_SIZED: "It has {capacity:amount} of {resource}",
    Caveat.NODES_FAIL: (
        "What if: {nodes} {nodes:fails/fail}[. The {stopped:count stopped {WORKLOAD}} there can stay down]"
    ),
}

"""Why a plan leaves a problem as it is."""

from trimtab.model.kinds.unresolved import Left, Proven
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Left.IMPOSSIBLE: "No plan can solve this",
    Left.IMPOSSIBLE_WITH_OTHERS: "No plan can solve this and keep {resources} balanced too",
    Left.NO_SAFE_WAY: "No safe way was found",
    Left.NO_MOVE_WORTH_IT: "No further {MOVE} is worth its cost",
    Left.OVER_BUDGET: ("The move budget is used up", "To allow more, {remedy}"),
    Left.OUT_OF_TIME: ("The search ran out of time", "To search longer, {remedy}"),
    Left.AWAITS_MOVE: "A move under way will change that",
    Left.REPAIR_OFF: "{setting} is off",
    Left.RELAXING_HELPS: ("", "To lift the conflict, {remedy}"),
    Left.COULD_BE_SOFT: ("", "To make it a preference, {remedy}"),
    Left.TOLERANCE_TOO_LOW: ("", "To accept this spread, {remedy}"),
    Left.DRAIN_CEILING: (
        "A drain fills no node above its ceiling[ of {ceiling:percent} memory]",
        "Free some memory, or {remedy}",
    ),
    Left.MAINTENANCE_CEILING: (
        "A drain fills no node above its ceiling[ of {ceiling:percent} memory]. Free some memory, or "
        "raise moves.drain_ceiling"
    ),
    Left.OPTIONAL_CEILING: (
        "No optional {MOVE} takes a node's memory or CPU above its ceiling[ of {ceiling:percent}]"
    ),
    Left.NO_OVERCOMMIT: "No optional {MOVE} overcommits a node's memory",
    Left.ONE_DISK_EACH: "A plan moves only one disk of each guest, so the next plan may do more",
    Left.CANNOT_RETURN: "It cannot return to {node}",
    Left.EASIEST_TO_MOVE: "The easiest to move is {workload}",
    Left.MOVES_AS_GROUP: "The group of {size:count {WORKLOAD}} moves as one",
    Left.CANNOT_MOVE: "{workload} cannot move",
    Left.HELD_UP_BY: "{node} cannot fall below {load:percent}",
    Left.HELD_UP_BY_OVERHEAD: "The overhead of {node} alone is {load:percent}",
    Left.TOO_LARGE_A_SHARE: (
        "{workloads}[, kept together by {rules},] alone {workloads:takes/take} {share:percent} of {node}"
    ),
    Left.SMALLEST_STEP: "The least that can leave {node} is {size:amount}, or {share:percent} of it",
    Proven.CONFLICTS_WITH_RULE: "It conflicts with {rules:rule/rules} {rules}",
    Proven.CONFLICTS_WITH_PIN: "It conflicts with the pin of {workload}",
    Proven.CONFLICTS_WITH_FIXED: "It conflicts with {workload}, which cannot move",
    Proven.CONFLICTS_WITH_LIMIT: "It conflicts with the limits on {resource:by-mode}",
    Proven.DOMAINS_FULL: (
        "Rule {rule} leaves it no place: its other members fill the {places:count {topology}} open to them"
    ),
    Proven.TOO_FEW_DOMAINS: (
        "{workloads} have only {places:count {topology}} open to them[, at most {per_domain} to each]"
    ),
    Proven.TOO_LARGE: (
        "It takes {size:amount} of {resource:by-mode}[ as a group of {members}], and no node open to it "
        "can free more than {most:amount}"
    ),
    Proven.NO_NODE_FITS: "No node open to it can free enough of every resource at once",
    Proven.NO_OPEN_NODE: "No node that it may go to is available",
    Proven.CONFINED: "{workload} is confined to some nodes",
    Proven.OVERHEAD_OVER_LIMIT: "The node's own overhead is above the limit",
    Proven.NO_ROOM_IN_SUM: (
        "Even with all their free room, the other nodes need {short_by:amount} more {resource:by-mode}"
    ),
    Proven.NO_ARRANGEMENT: "No arrangement of the {WORKLOAD}s makes room",
}

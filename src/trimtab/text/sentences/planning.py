"""What the planner says: why a workload moves or stays, and what a plan leaves undone."""

from trimtab.model.kinds.planning import (
    Barred,
    Caveat,
    Cost,
    Held,
    Layer,
    Left,
    Motive,
    NodeIs,
    Proven,
    Shutdown,
    Stall,
    Stays,
    Summary,
    Wrong,
)
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    # What keeps a workload where it is, or off a node.
    NodeIs.IN_MAINTENANCE: "{node} is in maintenance",
    NodeIs.LEFT_ALONE: "{node} is left alone",
    NodeIs.NODE_STATE: "{node} is {state}",
    NodeIs.LOAD_UNKNOWN: "The load on {nodes} is unknown",
    NodeIs.NOT_RANKED: (
        "{nodes} {nodes:was/were} passed over, as {nodes:its/their} load is unknown",
        "There may be more room there. If a {WORKLOAD} has just started, ask again in a minute",
    ),
    NodeIs.NO_SUCH_NODE: "There is no node {node}",
    NodeIs.ASSUMED_FAILED: "It is assumed to have failed",
    NodeIs.ARRIVALS_FAILED: "The last moves to it failed",
    Held.WORKLOAD_STAYS: "{workload} stays",
    Held.WORKLOAD_GONE: "It no longer exists",
    Held.ALREADY_MOVING: "It is already moving to {target}",
    Held.ALREADY_THERE: "It is already on {node}",
    Held.NOT_MOVABLE: "It is marked as not movable",
    Held.DRAIN_ONLY: "Only a drain moves it",
    Held.USE_UNKNOWN: "Its use is unknown, so only a drain moves it",
    Held.ASKED_DRAIN_ONLY: "Only a drain that a person asks for moves it",
    Held.NOT_NEEDED_FOR_DRAIN: "This plan only empties nodes",
    Held.WAITS_FOR_SIBLING: "It waits for a later plan, as only one disk of {whole} moves at a time",
    Held.NOT_ON_FAILED_NODE: "Only the {WORKLOAD}s of failed nodes restart",
    Held.NOT_IN_SPLIT_GROUP: "It is not a member of the split group",
    Held.OPTIONAL_MOVES_STOPPED: "Optional moves are stopped",
    Held.NODES_IN_DOUBT: "Only a drain moves anything to a node on which moves have failed",
    Held.OWNER_COOLDOWN: "{owner} is in cooldown until {until:time}, as its last move failed",
    Held.STAYS_WITH: "It stays with {workload}, which cannot move",
    Barred.PINNED: "It is pinned to {nodes:or}",
    Barred.ALLOWED_NOWHERE: "It is allowed on no node",
    Barred.PIN_FORBIDS: "It may not run on {nodes:or}",
    Barred.MOVES_ONLY_ONCE: "It is to move only once in this roll",
    Barred.KEPT_OFF_FOR_HEADROOM: "That keeps failover headroom",
    Barred.ANTI_AFFINITY: "Rule {rule} keeps it apart from {workloads}[ on {nodes}][ in {domain}]",
    Barred.AFFINITY: "Rule {rule} keeps it with {workloads}[ on {nodes:or}]",
    Barred.NOT_NEAR: "Rule {rule} keeps it near its partners[ ({workloads:or})], and none is in {domain}",
    Barred.SKEW_KEEPS: "Rule {rule} keeps it where it is",
    Barred.SKEW_FULL: "Rule {rule} allows no more of its members in {domain}",
    Barred.SKEW_IN_TURN: "Rule {rule} lets its members move only one at a time",
    Barred.RULE_FORBIDS: "Rule {rule} keeps it off {nodes:or}",
    Barred.WOULD_VIOLATE: "It would violate rule {rule}",
    Barred.NEED_UNKNOWN: "Its need of {resource} is unknown[, and {node} has a limit on that]",
    Barred.NO_ROOM: "It needs {short_by:amount} more {resource:by-mode} on {nodes:or}",
    Barred.GROWS: "{workload} may take up to {size:bytes} more memory on arrival than it does on {node}",
    Barred.ABOVE_CEILING: (
        "It would take {resource} on {node} to {load:percent}, above the ceiling of {ceiling:percent}"
    ),
    Barred.OVERCOMMITS: "It would overcommit the memory of {node} by {short_by:bytes}",
    Barred.NO_SUCH_RESOURCE: "{node} has no {resource}",
    Barred.NODE_TOO_SMALL: "{node} has only {capacity:amount}",
    Barred.PARTNER_BARRED: "{workload} has to go with it, and cannot",
    Barred.PARTNER_AFFECTED: "{workload} has to go with it",
    # What a move is for.
    Motive.RETURNS: "It was on {target} before the drain",
    Motive.RESTARTS_ELSEWHERE: "It restarts, as {node} has failed",
    Motive.AWAITS_RESTART_BY_HAND: "You would have to restart it yourself, as {node} has failed",
    Motive.NODE_SPARED: "{node} can be spared",
    Motive.JOINS_GROUP: "Rule {rule} wants it with {workloads}",
    Motive.LEAVES_GROUP: "Rule {rule} wants it apart from {workloads}",
    Motive.MAKES_ROOM: "It makes room on {node} for {workloads}",
    Motive.MAKES_ROOM_FOR_DRAIN: "It makes room on {node} for the drain",
    Motive.BALANCES: (
        "{resource:title} is at {source_load:percent} on {source} and {target_load:percent} on {target}"
    ),
    Motive.KEEPS_BALANCE: "It keeps {source} and {target} balanced",
    Motive.MAKES_WAY: "It makes way for {workloads}, so that {node} stays balanced",
    Motive.RESTORES_HEADROOM: "It lets {workloads} restart if {failing} {failing:fails/fail}",
    Motive.ROUND_TRIP: "It ends on {node}, where it began",
    Motive.DETOUR: "It waits on {node} until its way is clear",
    Motive.VIOLATES_PIN: "This violates a node preference[ ({pin})]",
    Motive.VIOLATES_SOFT_RULE: "This violates the soft rule {rule}",
    Stays.NO_OTHER_NODE: "No other node may take it",
    Stays.BALANCING_OFF: "Balancing is off, and nothing requires it to move",
    Stays.NOT_UNDER_PRESSURE: "Balancing goes by pressure, which does not call for its move",
    Stays.THRESHOLD_NOT_REACHED: "No node has reached balance.threshold",
    Stays.NOT_WORTH_ITS_COST: "No move of it was found that is worth its cost",
    Stays.OTHER_MOVES_SUFFICE: "The plan's other moves are enough for the tolerance",
    Stays.BALANCED_ALREADY: "The spread is within the tolerance already",
    # What is wrong with a cluster as it stands.
    Wrong.ON_DRAINED_NODE: "It is on {node}, which is in maintenance",
    Wrong.ON_FAILED_NODE: "It is on {node}, which has failed",
    Wrong.OVER_LIMIT: "{node} is {excess:amount} over its limit of {mode} {resource}",
    Wrong.MISPLACED: "It does not belong on {node}",
    Wrong.NOT_PREFERRED: "{node} is not one of its preferred nodes",
    Wrong.RULE_VIOLATED: "Rule {rule} is violated",
    Wrong.MEMBERS_SPLIT: "Its members are split over {domains}",
    Wrong.MEMBERS_CROWDED: "{workloads} share {domain}",
    Wrong.MEMBERS_SKEWED: (
        "{domain} has {most} of its members and the emptiest {least}, but max_skew is {max_skew}"
    ),
    Wrong.MEMBERS_NOT_NEAR: "{workloads} should be near a partner[: {others:or}]",
    Wrong.MEMBERS_TOO_NEAR: "{workloads} should be apart from {others:or}",
    Wrong.IMBALANCE: (
        "{resource:title} spread is {spread} points ({fullest} {highest:percent}, {emptiest} "
        "{lowest:percent}), above the tolerance of {tolerance}"
    ),
    Wrong.OVERLOADED: "{node} is overloaded, with {resource} at {load:percent}",
    Wrong.WOULD_OVERLOAD: "It would take {resource} on {node} from {before:percent} to {after:percent}",
    # Why a plan leaves a problem as it is.
    Left.IMPOSSIBLE: "No plan can solve this",
    Left.IMPOSSIBLE_WITH_OTHERS: "No plan can solve this and keep {resources} balanced too",
    Left.NO_SAFE_WAY: "No safe way was found",
    Left.NO_MOVE_WORTH_IT: "No further {MOVE} is worth its cost",
    Left.OVER_BUDGET: ("The move budget is used up", "To allow more, {remedy}"),
    Left.OUT_OF_TIME: ("The search ran out of time", "To search longer, {remedy}"),
    Left.AWAITS_MOVE: "A move under way will change that",
    Left.REPAIR_OFF: "{KEY:{setting}} is off",
    Left.RELAXING_HELPS: ("", "To lift the conflict, {remedy}"),
    Left.COULD_BE_SOFT: ("", "Change the constraint, or {remedy} to make it soft"),
    Left.TOLERANCE_TOO_LOW: ("", "Use smaller {WORKLOAD}s or, to accept this spread, {remedy}"),
    Left.DRAIN_CEILING: (
        "A drain fills no node above its ceiling[ of {ceiling:percent} memory]",
        "Free some memory, or {remedy}",
    ),
    Left.MAINTENANCE_CEILING: (
        "A drain fills no node above its ceiling[ of {ceiling:percent} memory]. Free some memory, or "
        "raise {KEY:moves.drain_ceiling}"
    ),
    Left.OPTIONAL_CEILING: (
        "No optional {MOVE} takes a node's memory or CPU above its ceiling[ of {ceiling:percent}]"
    ),
    Left.NO_OVERCOMMIT: "No optional {MOVE} overcommits a node's memory",
    Left.ONE_DISK_EACH: "A plan moves only one disk of each guest, so the next plan may do more",
    Left.CANNOT_RETURN: "It cannot return to {node}",
    Left.EASIEST_TO_MOVE: "The easiest to move is {workload}",
    Left.MOVES_AS_GROUP: "The group of {size:count {WORKLOAD}} moves as one",
    Left.CANNOT_MOVE: "[{workload}][{workloads}] cannot move",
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
    # What a plan says of itself as a whole.
    Summary.MOVES_PLANNED: "{moves:count {MOVE}}",
    Summary.RESTARTS_PLANNED: "{restarts:count restart}[ and {moves:count {MOVE}}]",
    Summary.NOTHING_TO_MOVE: "Nothing to move",
    Summary.NO_MOVE_HELPS: "No {MOVE} helps",
    Summary.NOTHING_MOVED: "Nothing is moved",
    Summary.NODES_EMPTIED: "{nodes} will be empty",
    Summary.CANNOT_LEAVE: "{count:count {WORKLOAD}} cannot leave {nodes}",
    Summary.SPREAD_UNKNOWN: "{resource:title} spread is unknown",
    Summary.SPREAD_WITHIN: (
        "{resource:title} spread[ without {unmeasured}]: [{before:points} -> ]{after:points} points, "
        "within the tolerance of {tolerance}"
    ),
    Summary.SPREAD_ABOVE: (
        "{resource:title} spread[ without {unmeasured}]: [{before:points} -> ]{after:points} points, "
        "above the tolerance of {tolerance}"
    ),
    Summary.LIMITS_EXCEEDED: "{count:count limit} {count:is/are} still exceeded",
    Summary.CONSTRAINTS_VIOLATED: "{count:count constraint} {count:is/are} still violated",
    Summary.NOT_RETURNED: "{count:count {WORKLOAD}} cannot return",
    Summary.WITHOUT_HEADROOM: "{count:count node} {count:has/have} no failover headroom",
    Summary.PLAN_AGAIN: ("More becomes possible only once these moves are made", "Plan again afterwards"),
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
        "Cost: {cost:duration} of {MOVE}s, which is optimal"
        "[: it meets the proven lower bound of {bound:duration}]"
    ),
    Cost.COST_UNBOUNDED: "Cost: {cost:duration} of {MOVE}s. No lower bound is proven",
    Cost.COST_PARTIAL: (
        "Cost: {cost:duration} of {MOVE}s. Reaching every goal costs at least {bound:duration}"
    ),
    Cost.COST_ABOVE_BOUND: (
        "Cost: {cost:duration} of {MOVE}s, [{gap:percent} ]above the proven lower bound of {bound:duration}"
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
    # Balancing by pressure stalls. The figures are percent of time.
    Stall.NODE_PRESSURE: (
        "{node} is under {resource} pressure (some {some}%[, full {full}%], spikes {spikes}%)"
    ),
    Stall.WORKLOAD_PRESSURE: (
        "{workload} on {node} is under {resource} pressure (some {some}%[, full {full}%], spikes {spikes}%)"
    ),
    Stall.PRESSURE_READING: (
        "The pressure on [{workload}][{node}] is: some {some}%[, full {full}%], spikes {spikes}%"
    ),
    Stall.PRESSURE_UNKNOWN: "The [{resources} ]pressure on [{workload}][{nodes}] is unknown",
    Stall.UNDER_PRESSURE: "{node} is under pressure too",
    Stall.PRESSURE_WILL_CHANGE: "The pressure on {node} is unknown after this plan's other moves",
    Stall.NOT_CLEARLY_LOWER: "The pressure on {node} is not clearly lower than on {source}",
    Stall.NO_TARGET: "No other node can take its load",
    Stall.NOTHING_CAN_LEAVE: "Nothing can leave it",
    Stall.NOTHING_RUNS: "No {WORKLOAD} runs there",
    Stall.NOT_TRIED: "It was not tried",
    Stall.JUST_MOVED: "This plan has only just moved it",
    Stall.DESPITE_PRESSURE: (
        "Load goes to {nodes} in spite of the pressure there, as no other node can take it"
    ),
    Stall.NO_PRESSURE_LIMITS: "{KEY:balance.pressure} has no limits for {resources}, so no load is moved",
    Stall.PRESSURE_EASED: "This eases the pressure on {nodes}",
    Stall.PRESSURE_STAYS: "{nodes} {nodes:stays/stay} under pressure",
    Stall.PRESSURE_WITHIN: "The {resources} pressure is within its limits",
    # Two clusters as one: hosts, and the nodes that run in their guests.
    Layer.HOST_UNKNOWN: "The host of {nodes} is not known",
    Layer.NO_GUEST_MATCHES: "No guest has that provider ID, UUID or name",
    Layer.GUEST_CLAIMED_TWICE: "They all point to {workload}",
    Layer.GUESTS_ALIKE: "Its {clue} fits {workloads} alike",
    Layer.OTHER_UUID: "Its {clue} fits {workload}, which has another UUID",
    Layer.KNOWN_HOSTS_ONLY: "It should go to a node whose host is known",
    Layer.INNER_UNREAD: (
        "Kubernetes cannot be read, so only the hosts are known",
        "Until it can be read, only drains move guests, and they know nothing of its nodes",
    ),
    Layer.HELD_WHILE_UNREAD: "The cluster inside the guests could not be read, so only a drain moves it",
    Layer.MOVE_WOULD_RESTART_NODE: "A migration would restart it, and with it the Kubernetes node {node}",
    Layer.MOVE_MAY_RESTART_NODE: (
        "A migration would restart it, and while Kubernetes cannot be read it may be one of its nodes",
        "Drain again once Kubernetes answers, or migrate it yourself",
    ),
    Layer.GUEST_STRANDED: "Its guest {workload} cannot leave {node}, which is in maintenance",
    Layer.REPLICA_OF: "It is a replica of {owner}",
    Layer.HOLD_ALL_REPLICAS: "They hold every replica of {owners}",
    Layer.SHARE_A_ROLE: "They are the {role} nodes of the inner cluster[, {cluster}]",
    Layer.MOVES_ONLY_GUESTS: "This plan moves only guests",
    Layer.NO_HOST_DRAINED: "No host is drained",
    Shutdown.NODE_NOT_DRAINABLE: "Its node {node} cannot be drained, so it keeps running",
    Shutdown.NODE_MUST_STAY: "It keeps running",
    Shutdown.NODE_GETS_DRAINED: "Its node {node} gets drained",
    Shutdown.SHUTDOWN_FORBIDDEN: "It is not shut down",
    Shutdown.OTHERS_MUST_RUN: "It is not shut down, as {workloads} would still hold the host",
    Shutdown.SHUTDOWN_NOT_ASKED: ("", "To have a drain or a roll shut it down meanwhile, {remedy}"),
    Shutdown.RUNS_TRIMTAB: "trimtab runs in it",
    Shutdown.WILL_SHUT_DOWN: "`{PROGRAM} drain` shuts it down",
    Shutdown.UNDER_HA: (
        "HA manages it",
        "To take it out of HA, run `ha-manager set ct:{vmid} --state ignored`",
    ),
    Shutdown.PEERS_DOWN: (
        "{workloads} would be down at the same time, and rule {rule} keeps them apart",
        "To allow that, {remedy}",
    ),
    Shutdown.STAYS_OFF: "It is stopped, and may stay",
    Shutdown.STARTS_ON_BOOT: (
        "It is stopped, but its host would start it at the next boot",
        "Start it, or run `{tool} set {vmid} --onboot 0`",
    ),
    Shutdown.GUEST_ELSEWHERE: "It is on {node} now",
    Shutdown.GUEST_UNSETTLED: "It is locked or moving",
    Shutdown.INNER_NOT_READ: "It may be a node of Kubernetes, which was not read",
}

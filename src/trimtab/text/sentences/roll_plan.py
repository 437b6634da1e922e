"""What the plan of a roll says."""

from trimtab.model.kinds.roll_plan import RollPlan
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    RollPlan.ROLL_SINGLY: (
        "{nodes_rolled:count node}{nodes_rolled:/, one at a time}. About {moves:count {MOVE}} for "
        "{count:count {WORKLOAD}}"
    ),
    RollPlan.ROLL_IN_GROUPS: (
        "{nodes_rolled:count node} in {groups:count group}. About {moves:count {MOVE}} for {count:count "
        "{WORKLOAD}}"
    ),
    RollPlan.NO_NODE_TO_ROLL: "No node to roll",
    RollPlan.NODES_BLOCKED: "{nodes} cannot be taken out of service",
    RollPlan.FILL_LIMITS_ROLL: ("No node is filled above {fill:percent}", "To allow more, {remedy}"),
    RollPlan.SHUT_DOWN_IN_TURN: "{workload} is shut down while {node} is out",
    RollPlan.NO_PLACE_FOUND: "No place was found for it. `trimtab plan --drain {node}` says more",
    RollPlan.NODE_NEEDED: "The other nodes could not do without it. `trimtab plan --drain {node}` says more",
}

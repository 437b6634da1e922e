"""What a move is for."""

from trimtab.model.kinds.moves import Motive, Stays
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Motive.RETURNS: "It was on {target} before the drain",
    Motive.RESTARTS_ELSEWHERE: "It restarts, as {node} has failed",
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
}

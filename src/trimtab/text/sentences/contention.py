"""What moves against overload are expected to save."""

from trimtab.model.kinds.contention import Contended
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Contended.SAVES_OVERLOAD: (
        "Expected to save {minutes:count minute} of overload: {node} has {resource} at {load:percent} now"
    ),
    Contended.PLAN_SAVES_OVERLOAD: "That is expected to save {minutes:count minute} of overload",
    Contended.NO_MOVE_SAVES_ENOUGH: (
        "No {MOVE} to a {NODE} with room would save more overload than it costs",
        "If this lasts, add capacity or reduce the load",
    ),
}

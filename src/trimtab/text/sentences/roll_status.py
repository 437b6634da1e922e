"""A roll as others see it: in `status`, and on the page."""

from trimtab.model.kinds.roll_status import RollIs
from trimtab.text.sentences import Sentences

TO_GO_ON = "Resume it on {holder}, or forget it there with `{PROGRAM} roll --abandon`"

SENTENCES: Sentences = {
    RollIs.ROLL_DRAINS: "A roll is draining[ {nodes}]",
    RollIs.ROLL_RUNS_COMMAND: "A roll is running its command[ for {nodes}]",
    RollIs.ROLL_AWAITS_RESTART: "A roll is waiting for a restart[ of {nodes}]",
    RollIs.ROLL_AWAITS_RECOVERY: "A roll is waiting for the cluster to recover[ from the work on {nodes}]",
    RollIs.ROLL_BALANCES: "A roll is balancing the cluster, which is its last step",
    RollIs.ROLL_HAS_STOPPED: ("A roll has stopped[ at {nodes}]", TO_GO_ON),
    RollIs.ROLL_WAS_KILLED: (
        "A roll was cut off[ at {nodes}], as its process is gone or out of touch",
        TO_GO_ON,
    ),
    RollIs.ROLL_ENDS_AT: "It should end at about {until:time}",
    RollIs.ROLL_UNREAD: "Whether a roll is unfinished cannot be read",
}

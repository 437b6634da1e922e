"""Hosts that are switched off and on."""

from trimtab.model.kinds.power import HostIs, PowerTrouble
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    HostIs.BEING_SWITCHED_OFF: "It is being switched off",
    HostIs.OFF_BY_COMMAND: "A command switched it off[ on {since:time}]",
    HostIs.OFF_BY_DAEMON: "The daemon switched it off[ on {since:time}]",
    HostIs.BEING_WOKEN: "It is waking[, as asked on {since:time}]",
    HostIs.JUST_SWITCHED_ON: "It has been switched on, and is not yet back in service",
    PowerTrouble.DID_NOT_WAKE: (
        "{node} did not wake[ when it was asked to on {since:time}]",
        "Look at its console, and switch it on by hand or try `trimtab power on {node}`",
    ),
    PowerTrouble.STILL_POWERED: (
        "{node} has left the cluster, but its controller says that it is still on",
        "It hangs in its shutdown, or that is another machine's controller. Look at its console",
    ),
    PowerTrouble.ON_BUT_CLOSED: (
        "{node} is on, but its power cycle was not finished",
        "Run `trimtab power on {node}` to put it back in service",
    ),
}

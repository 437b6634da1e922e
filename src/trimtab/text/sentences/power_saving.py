"""Why the daemon wakes a host, switches one off, or leaves them as they are."""

from trimtab.model.kinds.power_saving import Needed, PowerMove, StaysOn
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Needed.FOR_LOAD: (
        "{resource:title} is expected to reach {load:percent} on {hosts:count host}, above {line:percent}"
    ),
    Needed.FOR_QUORUM: "Quorum needs {needed} of {total} votes[, also after {failover:count failure}]",
    Needed.FOR_MIN_HOSTS: "power.saving.min_hosts keeps {hosts:count host} on",
    Needed.FOR_FAILOVER: "{hosts:count host} would lack the memory to absorb {failover:count failure}",
    Needed.FOR_FAILURE: "{nodes} {nodes:is/are} down",
    Needed.FOR_MAINTENANCE: "{nodes} {nodes:is/are} in maintenance, or about to be",
    StaysOn.ONE_AT_A_TIME: "Hosts are switched off one at a time",
    StaysOn.NEVER_RESTARTS: "Saving power never restarts a {WORKLOAD}",
    StaysOn.HOLDS_WORKLOAD: "{workload} keeps {node} on",
    StaysOn.NO_ROOM_ELSEWHERE: (
        "The guests of {node} do not fit elsewhere within {fill:percent}, the rules and without overcommit"
        "[, with room left for {failover:count failure}]"
    ),
    PowerMove.HOST_NOT_NEEDED: (
        "{node} is not needed: {resource} is expected to stay within {load:percent} on {hosts:count host}"
    ),
    PowerMove.EMPTIED_TO_SLEEP: "{node} is being emptied to save power",
    PowerMove.WOULD_SWITCH_OFF: "It would switch off {nodes}",
}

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
    Needed.FOR_ROOM: "The hosts that are on lack room[ for {workload}]",
    Needed.FOR_AWAKE_HOURS: "power.saving.awake_hours wants all hosts on until {until:time}",
    Needed.OUTSIDE_SLEEP_HOURS: "power.saving.sleep_hours are over, or soon will be",
    Needed.SAVING_DISABLED: "power.saving.enabled is off",
    Needed.QUORUM_IS_LOST: "The cluster has lost its quorum",
    Needed.CLUSTER_UNSEEN: "The cluster has not answered for {seconds:duration}",
    StaysOn.STILL_WATCHING: "The load has been watched for {lasted:duration} of {seconds:duration}",
    StaysOn.WOKEN_LATELY: "{node} came back lately, so all stay on until {until:time}",
    StaysOn.FAILED_LATELY: "The last switch-off did not succeed, and the next try is at {until:time}",
    StaysOn.HOSTS_SWITCHING: "{nodes} {nodes:is/are} being switched on or off",
    StaysOn.HOSTS_UNSETTLED: "{nodes} {nodes:is/are} down, in maintenance or not measured",
    StaysOn.NONE_PROVED: (
        "No host has been proved to wake",
        "List those that may sleep under power.hosts, and run `trimtab power test NODE`",
    ),
    StaysOn.NO_CANDIDATE: "The others are kept on, or have not been proved to wake",
    StaysOn.ONE_AT_A_TIME: "Hosts are switched off one at a time",
    StaysOn.NEVER_RESTARTS: "Saving power never restarts a {WORKLOAD}",
    StaysOn.HOLDS_WORKLOAD: "{workload} keeps {node} on",
    StaysOn.NO_ROOM_ELSEWHERE: (
        "The guests of {node} do not fit elsewhere within {fill:percent}, the rules and without overcommit"
        "[, with room left for {failover:count failure}]"
    ),
    PowerMove.WAKING_HOST: "Waking {node}",
    PowerMove.WAKE_WITHHELD: "Observing only, or it would wake {node}",
    PowerMove.NEXT_IS_TRIED: "The next sleeping host is tried, if there is one",
    PowerMove.WAKE_UNANSWERED: (
        "{node} has not been seen within {seconds:duration} of its wake",
        "The next sleeping host is tried, if there is one",
    ),
    PowerMove.BEYOND_WAKING: (
        "The daemon has switched off {nodes}, and has no way to wake {nodes:it/them} now",
        "List {nodes:it/them} under power.hosts again, or switch {nodes:it/them} on by hand",
    ),
    PowerMove.HOST_NOT_NEEDED: (
        "{node} is not needed: {resource} is expected to stay within {load:percent} on {hosts:count host}"
    ),
    PowerMove.CROWDED: "{node} is expected to have {resource} at {load:percent}",
    PowerMove.NOT_CROWDED: "Its node has room enough",
    PowerMove.EMPTIED_TO_SLEEP: "{node} is being emptied to save power",
    PowerMove.WOULD_SWITCH_OFF: "It would switch off {nodes}",
    PowerMove.SLEEPING_NOW: "{nodes} {nodes:is/are} asleep",
    PowerMove.NONE_SWITCHED_OFF: "No host is switched off",
    PowerMove.NO_MORE_SWITCHED_OFF: "No further host is switched off",
}

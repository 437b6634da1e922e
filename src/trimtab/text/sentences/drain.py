"""Drains and undrains, of one cluster or of a stack, and the questions before a change."""

from trimtab.model.kinds.drain import HostDrainStep, Maintenance, Prompt
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Maintenance.DRAIN_NOT_BEGUN: "The drain was not begun[, as {workloads} would stay]",
    Maintenance.STILL_OPEN: "{nodes} {nodes:is/are} not cordoned",
    Maintenance.DRAINED_LOCALLY: "It was drained by trimtab, which is recorded on this machine only",
    Maintenance.DRAIN_NOT_SHARED: (
        "The maintenance of {node} is recorded on this machine only",
        "Other instances may move workloads onto {node}, as may a daemon here whose state is not in "
        "{directory}",
    ),
    Maintenance.WINDOW_OPEN: "Its window in nodes.maintenance_windows lasts until {until:time}",
    Maintenance.WINDOW_UNMATCHED: (
        "nodes.maintenance_windows: '{written}' matches no node[. Did you mean '{closest}'?]"
    ),
    Maintenance.DRAINED_UNTIL_UNDRAIN: "{node} stays in maintenance until `trimtab undrain {node}`",
    Maintenance.CORDONED_UNTIL_UNDRAIN: "{node} stays cordoned until `trimtab undrain {node}`",
    Maintenance.DRAIN_ENDED: "The drain of {node} is ended",
    Maintenance.NO_DRAIN_TO_END: "{node} had no drain to end",
    Maintenance.FAILURES_EXCUSED: "The {MOVE}s that failed on it no longer hold others back",
    Maintenance.STILL_IN_MAINTENANCE: "{node} is still in maintenance",
    Maintenance.STILL_CORDONED: "{node} is still cordoned",
    Maintenance.NOT_BY_TRIMTAB: "trimtab did not cordon it",
    Maintenance.CAN_RETURN: "{count} of the {away:count {WORKLOAD}} that left it can return",
    Maintenance.DRAIN_BEFORE_SWITCH_OFF: (
        "Before you switch off, run `trimtab drain {nodes:words}`, so that nothing returns"
    ),
    HostDrainStep.INNER_UNREADABLE: "Kubernetes cannot be read",
    HostDrainStep.GUESTS_OFF_PLAN: "The guests are not where the plan wants them",
    HostDrainStep.LABELS_OUTDATED: "The labels that name the nodes' hosts may be out of date",
    HostDrainStep.SHUTS_DOWN_FOR_DRAIN: "The drain of {node} cannot migrate it",
    HostDrainStep.STARTS_AFTER_DRAIN: "The drain of {node} has ended",
    HostDrainStep.KEEPS_RUNNING: "{workload} keeps running",
    HostDrainStep.OTHERS_NOT_GONE: "{workloads} should have left first",
    HostDrainStep.SHUT_DOWN_UNTIL_UNDRAIN: "{workloads} {workloads:is/are} shut down until undrain",
    HostDrainStep.HELD_WHILE_SHUT_DOWN: "The drain has shut it down, until undrain",
    HostDrainStep.RUNNING_AGAIN: "{workloads} {workloads:is/are} running again",
    HostDrainStep.NOT_READY_YET: "The Kubernetes node in {workload} is not ready yet",
    HostDrainStep.STILL_DRAINED: ("{node} is still drained", "Run undrain again"),
    Prompt.ASK_TO_MOVE: "Make {moves:count {MOVE}}?",
    Prompt.ASK_TO_DRAIN: (
        "Put {nodes} in maintenance and make {moves:count {MOVE}}[, then shut down {workloads:all}]?"
    ),
    Prompt.ASK_TO_UNDRAIN: "End the maintenance of {node}?",
    Prompt.ASK_TO_RETURN: "Bring {count:count guest} back?",
    Prompt.ASK_TO_ROLL: "Drain {count:count node}, {at_once} at a time, and run the command for each?",
    Prompt.ASK_TO_ABANDON: "Forget the roll that has {count:count node} left?",
    Prompt.NOT_CONFIRMED: "Not confirmed. Nothing was changed",
}

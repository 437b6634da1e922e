"""A roll, planned and carried out. Only the command line runs one, so these may name its flags."""

from trimtab.model.kinds.roll import Noout, RollCommand, RollObstacle, RollPlan, RollProgress, RollWarning
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    # What the plan of a roll says.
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
    RollPlan.STOPPED_STAY: "{workloads} {workloads:is/are} stopped and cannot migrate, which holds no node",
    RollPlan.MUST_STAY_WITH: "Rule {rule} keeps it with {workload}, which cannot migrate",
    RollPlan.NOTHING_NEEDED: "The check says that {node} needs nothing",
    RollPlan.ROLL_MAY_TAKE: (
        "That may take {seconds:duration}[, plus the time of {runs:count run} of the command]"
    ),
    RollPlan.NO_PLACE_FOUND: "No place was found for it. `{PROGRAM} plan --drain {node}` says more",
    RollPlan.NODE_NEEDED: (
        "The other nodes could not do without it. `{PROGRAM} plan --drain {node}` says more"
    ),
    # A roll as it is carried out.
    RollProgress.ROLL_COMPLETE: "The roll is complete",
    RollProgress.ROLL_NEEDLESS: "No node needs the roll",
    RollProgress.ROLL_STOPPED: "The roll stopped[ at {nodes}]",
    RollProgress.ROLL_NOT_BEGUN: (
        "The roll was not begun, and nothing was changed",
        "To leave {nodes} out, pass --skip",
    ),
    RollProgress.ROLL_UNFINISHED: (
        "The roll begun at {began:date} has {done:count node} done, and {groups:count group} left"
    ),
    RollProgress.ROLL_ABANDONED: "The roll is abandoned. Not done: {nodes:all}",
    RollProgress.NO_ROLL_UNFINISHED: "No roll is unfinished",
    RollProgress.ROLL_TALLY: (
        "{done:count node} done, with {moves:count {MOVE}} in this run[. Another {failed} failed or "
        "{failed:was/were} refused]"
    ),
    RollProgress.ROLL_RESUMABLE: (
        "[{nodes} {nodes:stays/stay} in maintenance. ]The same command line resumes with {count:count node}"
    ),
    RollProgress.ROLL_LEFT_OUT: "Left out: {nodes}",
    RollProgress.DRAINING_GROUP: "Draining {nodes} with {moves:count {MOVE}}",
    RollProgress.GROUP_SPLIT: "{nodes} can no longer be empty at once, so some go later",
    RollProgress.RUNNING_COMMAND: "Running the command for {nodes}",
    RollProgress.AWAITING_RESTART: (
        "Waiting for {nodes} to restart, and to stay healthy for {seconds:duration}"
    ),
    RollProgress.AWAITING_HEALTH: "Waiting for {nodes} to stay healthy for {seconds:duration}",
    RollProgress.AWAITING_COMMAND: "Waiting for the command to end. A second Ctrl-C leaves it running",
    RollProgress.TIME_LEFT: (
        "{done} of {count:count node} done. About {seconds:duration} left, until {until:time}"
    ),
    RollProgress.WATCHING_CEPH: "Watching for {seconds:duration} that Ceph can spare {nodes}",
    RollProgress.NO_RESTART_NEEDED: "The command says that {node} needs no restart",
    RollProgress.REBOOTING: "Restarting {node}",
    RollProgress.BALANCING_AGAIN: "Balancing the cluster again with {moves:count {MOVE}}",
    RollProgress.BALANCED_AGAIN: "Then the cluster was balanced:",
    RollProgress.NOT_BALANCED: ("The cluster is not balanced again", "To do that, run `{PROGRAM} apply`"),
    RollProgress.LOGS_KEPT: "Each node's log is in {folder}",
    Noout.NOOUT_SET: "Set Ceph's noout flag",
    Noout.NOOUT_NOT_SET: (
        "Ceph's noout flag cannot be set, so Ceph may copy the data of a node that is down for long"
    ),
    Noout.NOOUT_CLEARED: "Cleared the noout flag that the roll had set",
    Noout.NOOUT_STILL_SET: (
        "Ceph's noout flag may still be set, and Ceph cannot heal while it is",
        "To clear it, run `{PROGRAM} cleanup`, or `ceph osd unset noout` on a node",
    ),
    RollObstacle.GROUP_TOO_LARGE: "{nodes} can no longer be empty at once",
    RollObstacle.CANNOT_BE_DRAINED: "{workload} cannot leave",
    RollObstacle.SHUTDOWN_NOT_ANNOUNCED: "A roll shuts it down only if it said so when it began",
    RollObstacle.OUT_OF_SERVICE: ("", "To leave it out, pass --skip {node}"),
    RollObstacle.NOT_IN_CLUSTER: "{node} is not in the cluster",
    RollObstacle.NO_LOAD_REPORTED: "{node} does not report its load",
    RollObstacle.INNER_NODE_UNREADY: "The Kubernetes node {node} is not ready",
    RollObstacle.QDEVICE_DOWN: "The QDevice is not connected",
    RollObstacle.NOT_REBOOTED: (
        "{nodes} {nodes:has/have} not restarted",
        "If the command does not restart a node, add --reboot or --no-restart",
    ),
    RollObstacle.REBOOT_IGNORED: "{nodes} {nodes:was/were} asked to restart, and {nodes:has/have} not yet",
    RollObstacle.NO_BOOT_PROOF: (
        "{node} shows no uptime or boot ID to prove a restart by",
        "If the command is not meant to restart a node, add --no-restart",
    ),
    RollCommand.COMMAND_NOT_STARTED: "The command could not be started",
    RollCommand.COMMAND_EXITED: "The command exited with {code} for {node}. Its output is in {log}",
    RollCommand.COMMAND_KILLED: "The command was ended by signal {signal} for {node}. Its output is in {log}",
    RollCommand.COMMAND_LEFT_RUNNING: (
        "The command is left running for {node} as process {process:plain}. Its output is in {log}"
    ),
    RollCommand.COMMAND_STILL_RUNS: "The command for {nodes}, or something that it started, is still running",
    RollCommand.COMMAND_FAILED: "The command for {nodes} failed",
    RollCommand.COMMAND_END_UNKNOWN: "The command for {nodes} was started, and how it ended is unknown",
    RollCommand.CHECK_FAILED: (
        "The check failed, so the roll was not begun",
        "It must exit with 0 for a node that needs the roll, and with {code} for one that does not",
    ),
    RollCommand.SSH_LOST: (
        "ssh exits with that code when its node goes down. Check whether the work was finished"
    ),
    RollCommand.RERUN_OR_MARK_DONE: "To run it again, pass --rerun. To go on without that, pass --mark-done",
    RollCommand.LET_IT_END: "Wait until it has ended",
    RollWarning.ROLL_DOWNTIME: "DOWNTIME: each {MOVE} restarts {workloads}",
    RollWarning.RUNS_ON_ROLLED_NODE: (
        "trimtab seems to run on {node}, so that node's restart ends it",
        "Give the same command again once the node is back",
    ),
    RollWarning.COMMAND_CHANGED: "The roll was begun with another command, and the nodes left get this one",
    RollWarning.BOOT_ID_MISSING: "No boot ID of {node} was noted, so only a restart from now on counts",
    RollWarning.VIOLATES_SOFT: "Draining {nodes} violates soft constraints",
    RollWarning.OF_WORKLOAD: "{workload}:",
    RollWarning.NOT_REHEARSED: (
        "{groups:count group} could not be rehearsed, and may violate soft constraints"
    ),
}

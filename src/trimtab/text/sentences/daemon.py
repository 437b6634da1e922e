"""What the daemon says of itself, of its cycles and of people's requests, also in place of ProxLB."""

from trimtab.model.kinds.daemon import (
    DaemonState,
    Interruption,
    ProxlbNote,
    RequestResult,
    Throttled,
    Withheld,
)
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    # What the daemon says of itself, of its cycles and of people's requests.
    DaemonState.STARTED_ACTING: "Started, and acting: workloads are moved without asking",
    DaemonState.STARTED_ASKING: (
        "Started, and acting on approval: each plan waits for it, as daemon.ask_first is set"
    ),
    DaemonState.STARTED_OBSERVING: (
        "Started, and observing only: nothing will be moved",
        "To let it act, {remedy}",
    ),
    DaemonState.CYCLE_INTERVAL: "A cycle runs every {seconds:duration}[, the first in {delay:duration}]",
    DaemonState.HIGHEST_LOAD: "The highest load is {resource} at {load:percent} on {node}",
    DaemonState.DAEMON_STOPPED: "Stopped[. {workloads} {workloads:is/are} still moving]",
    DaemonState.STANDING_BY: "Standing by",
    DaemonState.DAEMON_FAILS: "Not moving anything",
    DaemonState.RECOVERED: "Working again",
    DaemonState.RELOADED: "The settings were read again",
    DaemonState.NOT_RELOADED: "Keeping the old settings",
    DaemonState.LISTENING: "Listening on {url} for the page, its API and metrics",
    DaemonState.ADMITTING: "Serving the admission webhook on port {port:plain}",
    DaemonState.SCALING_NEEDS_RESTART: "Scaling starts only with a restart",
    DaemonState.NOBODY_CAN_APPROVE: (
        "daemon.ask_first is set, but nobody can approve a plan",
        "Set daemon.listen and daemon.listen_token, and restart",
    ),
    DaemonState.NEEDS_RESTART: (
        "The change of {keys} is not in force, unlike the rest",
        "Restart the daemon",
    ),
    Throttled.HOLDING: "Holding",
    Throttled.QUIET_HOURS: "Quiet hours last until {until:time}",
    Throttled.RATE_LIMITED: "The rate limit of {moves:count move} an hour is reached",
    Throttled.SETTLING: "Statistics have yet to show the last moves",
    Throttled.IMBALANCE_TOO_RECENT: "The imbalance has lasted {lasted:duration} of {seconds:duration}",
    Throttled.PRESSURE_TOO_RECENT: (
        "The pressure on {node} has lasted {lasted:duration} of {seconds:duration}"
    ),
    Throttled.MOVED_BY_HAND: "{workload} was migrated by hand, so it stays until {until:time}",
    Throttled.EMPTIED_BY_HAND: "{node} is not filled until {until:time}: a person moved a guest off it",
    Throttled.EMPTIED_BY_APPLY: (
        "{node} was emptied on request, so it is not filled until {until:time}, its next restart,"
        " or `{PROGRAM} undrain {node}`"
    ),
    Throttled.ON_PROBATION: "{node} is not filled until {until:time}: it is back from a failure",
    Throttled.ONLY_URGENT: "Only a drain may move anything now",
    Throttled.NOT_PLANNED_YET: "The next cycle has yet to plan",
    Throttled.COOLDOWN: "It is in cooldown for another {seconds:duration} after its {MOVE}",
    Throttled.OWNER_IN_COOLDOWN: (
        "{owner} is in cooldown for another {seconds:duration}, as one of its {WORKLOAD}s was {MOVED}"
    ),
    Throttled.BACKOFF: "Its next try is in {seconds:duration}, after {count:count failure}[ of {owner}]",
    Throttled.IN_COOLDOWN: "{workloads} {workloads:is/are} in cooldown",
    Throttled.IN_BACKOFF: "{workloads} {workloads:is/are} in backoff after a failure",
    Withheld.OBSERVING: "Observing only",
    Withheld.AWAITING_APPROVAL: "Waiting for approval",
    Withheld.PAUSED: "trimtab is paused",
    Withheld.REJECTED_LATELY: "A plan was rejected, so none is proposed for {seconds:duration}",
    Withheld.WOULD_MAKE: "Would make {moves:count {MOVE}}",
    Interruption.SETTINGS_CHANGED: "The settings have changed",
    Interruption.MORE_TO_DRAIN: "There is more to drain",
    Interruption.UNDRAIN_REQUESTED: "The drain of {node} is to end",
    RequestResult.PLAN_APPROVED: "Plan {plan} is approved",
    RequestResult.PLAN_REJECTED: "Rejected. For {seconds:duration}, only a new drain will be proposed",
    RequestResult.PREVIEWED: "Previewed the drain of {nodes}",
    RequestResult.PREVIEW_DISCARDED: "The preview is discarded. Nothing was changed",
    RequestResult.RETURN_PREVIEWED: "Previewed the return to {node}",
    RequestResult.NOTHING_TO_RETURN: "Nothing that a drain took off {node} is still away",
    RequestResult.RETURN_NEEDS_NODE: "Nothing can return to {node} until it is back in service",
    RequestResult.CYCLE_DUE: "A cycle is due now",
    RequestResult.NOW_PAUSED: "Paused. Moves in flight go on, and no other starts",
    RequestResult.RESUMED: "Resumed",
    RequestResult.PAUSE_UNSAVED: "A restart will end the pause, as {file} cannot be written",
    RequestResult.LEADER_NOT_PAUSED: (
        "This daemon stands by, and a leader with another state directory is not paused"
    ),
    RequestResult.NOT_ACTING: (
        "This daemon only observes, as {KEY:daemon.observe_only} is set or {KEY:moves.enabled} is off"
    ),
    RequestResult.RESUME_FIRST: ("The daemon is paused", "Resume it first"),
    RequestResult.OVERTAKEN: "It was paused or rejected meanwhile. Nothing was changed",
    RequestResult.NO_LONGER_WAITING: "That plan is no longer waiting for approval. Nothing was changed",
    # What the stand-in for ProxLB logs beyond the daemon's lines.
    ProxlbNote.STOPGAP_JOURNAL: (
        "The journal is kept in {directory}",
        "Add StateDirectory=trimtab to the unit",
    ),
    ProxlbNote.NEEDS_STATE_DIRECTORY: (
        "With a ProxLB config, add StateDirectory=trimtab to the unit, or set STATE_DIRECTORY"
    ),
    ProxlbNote.FLAG_WITHOUT_EFFECT: "-m has no effect on {nodes}",
    ProxlbNote.NOBODY_IS_MASTER: "Only the HA master may act, and the cluster has none, so nothing moves",
    ProxlbNote.RUN_MOVED_NOTHING: (
        "This run moved nothing",
        "To empty a node beside a daemon, use `{PROGRAM} drain`",
    ),
    ProxlbNote.INVENTORY_MISSING: "Tags, pools, versions and disks are missing from this run's output",
}

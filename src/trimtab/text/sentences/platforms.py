"""What all platforms say alike: of what they read, and of how far a move has come."""

from trimtab.model.kinds.platforms import (
    EvictionResult,
    EvictionStage,
    Marked,
    TaskResult,
    TaskStage,
    Unmatched,
)
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    # What the readers of all platforms say alike.
    Marked.NODE_IGNORED: "{KEY:nodes.ignore} lists it",
    Marked.LISTED_FOR_MAINTENANCE: "{KEY:nodes.maintenance} lists it",
    Marked.DRAINED_BY_COMMAND: "`{PROGRAM} drain` took it out of service",
    Unmatched.UNMATCHED_NODE: "{KEY:{setting}}: '{name}' matches no node[. Did you mean '{closest}'?]",
    Unmatched.UNMATCHED_GUEST: "{KEY:{setting}}: '{name}' matches no guest",
    Unmatched.UNMATCHED_STORAGE: "storage.ignore: '{name}' matches no shared storage",
    # The stages of a move, and how it went wrong.
    TaskStage.TASK_SOUGHT: "Looking for its task",
    TaskStage.ASKING_HA: "Asking HA",
    TaskStage.WAITING_FOR_HA: "Waiting for HA",
    TaskStage.WAITING_FOR_HA_START: "Waiting for HA to start it",
    TaskStage.MIGRATING: "Migrating",
    TaskStage.COPYING: "Copying",
    TaskStage.GUEST_STARTING: "Starting",
    TaskStage.GUEST_SHUTTING_DOWN: "Shutting down",
    TaskResult.HA_DID_NOT_ACT: (
        "HA did not act on the request",
        "Check whether {target} is offline or in maintenance",
    ),
    TaskResult.GUEST_GONE: "The guest no longer exists",
    TaskResult.DISK_GONE: "Its guest no longer has it",
    TaskResult.TASK_MISSED_TARGET: "Its task has ended, but it is on {node}",
    TaskResult.DOWN_ON_ARRIVAL: "It reached {node}, but its state there is {state}",
    TaskResult.GUEST_STATE: "It is {state} on {node}",
    TaskResult.GUEST_DID_NOT_START: "It is not running",
    TaskResult.GUEST_DID_NOT_STOP: "It is still running",
    TaskResult.ORIGINAL_MAY_REMAIN: "The original may still be on {source}, as the task ended with warnings",
    EvictionStage.REQUEST_IN_TRANSIT: "Waiting for the request to show",
    EvictionStage.NO_REPLACEMENT_YET: "It has no replacement yet",
    EvictionStage.REPLACEMENT_UNSCHEDULED: "Its replacement {pod} has no node yet",
    EvictionStage.REPLACEMENT_NOT_READY: "Its replacement {pod} on {node} is not Ready",
    EvictionStage.REPLACEMENT_NOT_AVAILABLE: (
        "Its replacement {pod} on {node} must stay Ready for {seconds:duration} to be Available"
    ),
    EvictionStage.OLD_POD_REMAINS: "The old pod has not ended",
    EvictionResult.POD_STILL_THERE: "The pod is still there",
    EvictionResult.EVICTION_TIMED_OUT: "It timed out after {seconds:duration}",
    EvictionResult.REPLICA_FAILURE: "Its ReplicaSet cannot create pods",
    EvictionResult.REPLICA_SET_SCALED_DOWN: "Its ReplicaSet was scaled down, so no replacement comes",
    EvictionResult.NEW_POD_SCALED_DOWN: "The scale-down took the new pod instead",
    EvictionResult.REPLACEMENT_ON_SOURCE: "Its replacement came up on the same node, and was removed",
}

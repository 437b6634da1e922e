"""What a drain that a person asks for does with pods that cannot simply move."""

from trimtab.model.kinds.drain import DrainNeeds, DrainStep, DrainSummary, PodOutlook
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    DrainNeeds.NEEDS_FORCE: "It needs --force",
    DrainNeeds.NEEDS_DELETE_EMPTYDIR_DATA: "It needs --delete-emptydir-data",
    PodOutlook.WAITS_FOR_NODE: "Its replacement will wait for {node}",
    PodOutlook.NO_OTHER_NODE_OPEN: "No other node takes pods",
    PodOutlook.LEFT_TO_SCHEDULER: "The scheduler will place its replacement",
    PodOutlook.PREEMPTS_PLACEHOLDERS: "It may preempt pods of negative priority",
    PodOutlook.RUNS_TO_ITS_END: ("The drain will wait for it to finish", "With --force it is evicted"),
    PodOutlook.HOST_PATH_STAYS: "The data in its hostPath volume {volume} stays on {node}",
    PodOutlook.MAY_COME_BACK: "It tolerates a cordon, so its replacement may come back",
    PodOutlook.OPERATOR_DECIDES: "The operator of its {controller} decides how it is replaced",
    PodOutlook.ASKED_UNTIL_DEADLINE: ("", "The drain will keep asking until its deadline"),
    DrainSummary.PODS_WILL_WAIT: "{count:count pod} will wait for {nodes} to return",
    DrainSummary.PODS_WILL_END: "{count:count pod} will not be replaced",
    DrainSummary.PODS_WILL_FINISH: "{count:count pod} must finish first",
    DrainSummary.PODS_DEPEND: (
        "{count:count pod} {count:depends/depend} on an operator or a PodDisruptionBudget"
    ),
    DrainSummary.PODS_NEED_FLAG: "{count:count pod} {count:needs/need} --{flag}",
    DrainSummary.PODS_CAME_BACK: (
        "{nodes} {nodes:is/are} drained, but {workloads} came back through the cordon"
    ),
    DrainSummary.PODS_NOT_RUNNING: "{count:count pod} {count:has/have} no replacement running yet",
    DrainSummary.LAST_ROOM_USED: "Room is so tight that {node} will use {load:percent} of its memory",
    DrainSummary.DRY_RUN_PASSED: "The drain could begin. Nothing was changed",
    DrainStep.JOB_STILL_RUNS: (
        "Its Job has not finished, and an eviction would fail it",
        "--force evicts it",
    ),
    DrainStep.LAST_READY_REPLICA: "It is the last Ready replica, and {workload} is still on its way",
    DrainStep.NO_OTHER_REPLICA: "It is the last Ready replica, and the next has not been created",
    DrainStep.WOULD_NOW_WAIT: (
        "It was to move, but no other node admits it any more, so its service would stay down",
        "To accept that, drain again",
    ),
    DrainStep.LEFT_BY_ITSELF: "It left without an eviction",
    DrainStep.CAME_BACK: "Its replacement came back to {node}",
    DrainStep.REPLACEMENT_PENDING: "Its replacement {pod} waits for a node",
    DrainStep.NOT_REPLACED: "Nothing has replaced it so far",
    DrainStep.REPLICAS_NOT_BACK: "{owner} has {ready:count Ready pod}, and had {before} before the drain",
}

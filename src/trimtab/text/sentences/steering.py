"""The sentences about steering a pod's replacement."""

from trimtab.model.kinds.steering import Bystanders, Unsteerable
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Unsteerable.TARGET_INFEASIBLE: "The scheduler would not put it on {target}",
    Unsteerable.TARGET_TAINTED: (
        "{target} has a PreferNoSchedule taint, so the scheduler would choose another node"
    ),
    Unsteerable.TARGET_ALONE_IN_DOMAIN: (
        "Among more than {limit} nodes it needs a shortlist, but {target} is alone in its topology domain"
    ),
    Unsteerable.TOO_MANY_NODES: (
        "Among more than {limit} nodes only the webhook can steer it, and none answers"
    ),
    Unsteerable.MIN_DOMAINS: (
        "Among more than {limit} nodes it needs a shortlist, which its minDomains forbids"
    ),
    Unsteerable.SCHEDULER_UNKNOWN: "Its scheduler, {scheduler}, may not heed steering",
    Unsteerable.OLD_POD_REPELS: (
        "While it ends, its own anti-affinity would keep its replacement off {target}"
    ),
    Unsteerable.PLACED_LATE: (
        "Its replacement may be scheduled only after it has ended, so only the webhook can steer it"
    ),
    Unsteerable.TAINTS_OFF: ("No webhook answers, and steering by taints is off", "To steer it, {remedy}"),
    Unsteerable.TAINTS_REFUSED: "No webhook answers, and the cluster refuses the taints that would steer it",
    Unsteerable.TOLERATES_ALL_TAINTS: "It tolerates every taint, so only the webhook can steer it",
    Unsteerable.WOULD_COME_BACK: "Nothing keeps the scheduler from putting it back on {source}",
    Unsteerable.TOLERATES_CORDON: "It tolerates a cordon",
    Bystanders.PODS_EXPECTED: "{owner} is making pods, which steering taints would draw along",
    Bystanders.POD_UNSCHEDULED: (
        "{workload} is about to be scheduled, and steering taints would draw it along"
    ),
    Bystanders.DRAWN_ALONG: "The steering taints may have drawn {workloads} to {target} too",
}

"""Evictions, and the steering of their replacements."""

from trimtab.model.kinds.eviction import EvictionWaits, Unsteerable
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Unsteerable.TARGET_INFEASIBLE: "The scheduler would not put it on {target}",
    Unsteerable.TOO_MANY_NODES: (
        "Among more than {limit} nodes only the webhook can steer it, and none answers"
    ),
    Unsteerable.MIN_DOMAINS: (
        "Among more than {limit} nodes it needs a shortlist, which its minDomains forbids"
    ),
    Unsteerable.SCHEDULER_PREFERS_OTHER: "The scheduler may choose another node[, {node},] over {target}",
    Unsteerable.WEBHOOK_TOO_WEAK: "The webhook cannot outweigh that",
    Unsteerable.TAINTS_TOO_WEAK: "Soft taints cannot outweigh that",
    Unsteerable.TAINTS_NOT_ALLOWED: "Soft taints may not be set",
    Unsteerable.TOLERATES_ALL_TAINTS: "It tolerates every taint, so only the webhook can steer it",
    Unsteerable.WOULD_COME_BACK: "Nothing keeps the scheduler from putting it back on {source}",
    Unsteerable.TOLERATES_CORDON: "It tolerates a cordon",
    EvictionWaits.CORDON_TAINT_LINGERS: "{node} still has the taint of a lifted cordon",
    EvictionWaits.OTHER_POD_STEERED: "The replacement of {workload} is being steered",
    EvictionWaits.PDB_EXHAUSTED: (
        "The {pdbs:PodDisruptionBudget/PodDisruptionBudgets} {pdbs} {pdbs:allows/allow} no eviction now"
    ),
}

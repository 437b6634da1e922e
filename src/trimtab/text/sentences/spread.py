"""What keeps optional moves from doing harm: a service's spread, preferences, and other controllers."""

from trimtab.model.kinds.spread import Avoided, ImagePin, Preference, Replicas
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Replicas.KEPT_SPREAD: "The replicas of {owner} are kept spread",
    Replicas.ALL_KEPT_SPREAD: "No optional {MOVE} lessens the spread of {count:count service}",
    Replicas.NOT_ON_ONE_NODE: "The replicas of {owner} should not be heaped on one node",
    Replicas.HEAP_PROTECTED: "All replicas of {owner} are on {node}, and balancing may evict none of them",
    Replicas.MORE_HEAPS: "The same holds for {count:count more service}",
    Replicas.KEEP_NODES_ON: "More nodes could be spared if replicas were not kept spread",
    Replicas.WOULD_CROWD: "It would join {workloads}[ on {node}][ in {domain}]",
    Replicas.CROWDS: "No way was found to keep the spread of rule {rule}",
    Replicas.ALREADY_REPLACED: "This run has evicted its predecessor, and evicts no pod twice",
    Preference.PREFERS_NODES: "It prefers nodes with {terms:or}",
    Preference.SOFT_TAINT: "It does not tolerate the soft taint {taints:or}",
    Preference.PREFERS_NEAR: "It prefers to be near {selector} by {topology}",
    Preference.PREFERRED_BY_OTHERS: "Pods of {owner} prefer to be near it by {topology}",
    Preference.PREFERS_APART: "{owner} prefers to be apart from {selector} by {topology}",
    Preference.PREFERS_SPREAD: "{owner} has a ScheduleAnyway spread constraint by {topology}",
    Preference.KEEP_MORE_NODES: "Soft signals, such as a preferred affinity, keep more nodes on",
    Preference.NODES_AVOIDED: "Only a drain puts pods on {nodes:or}",
    ImagePin.SAME_OS: "It runs on {values:or} only",
    ImagePin.SAME_ARCHITECTURE: "Its image is known to run on {values} only",
    ImagePin.MAY_NOT_START: "It fits only on another kind of node, where it may not start",
    Avoided.NODES_LEFT_ALONE: "Balancing leaves out {nodes}",
    Avoided.REMOVAL_CANDIDATE: "The cluster-autoscaler removes a node that it has marked as unneeded",
    Avoided.NEARLY_EMPTY: "Karpenter removes a node that is nearly empty",
    Avoided.REBOOT_PENDING: "A reboot by kured is pending there",
    Avoided.EMPTY_AND_TAINTED: "No pod tolerates the PreferNoSchedule taint there",
}

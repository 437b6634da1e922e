"""Two clusters as one: hosts, and the nodes that run in their guests."""

from trimtab.model.kinds.layers import Layer, Shutdown
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Layer.HOST_UNKNOWN: "The host of {nodes} is not known",
    Layer.NO_GUEST_MATCHES: "No guest has that provider ID, UUID or name",
    Layer.GUEST_CLAIMED_TWICE: "They all point to {workload}",
    Layer.GUESTS_ALIKE: "Its {clue} fits {workloads} alike",
    Layer.OTHER_UUID: "Its {clue} fits {workload}, which has another UUID",
    Layer.KNOWN_HOSTS_ONLY: "It should go to a node whose host is known",
    Layer.INNER_UNREAD: (
        "Kubernetes cannot be read, so only the hosts are known",
        "Until it can be read, only drains move guests, and they know nothing of its nodes",
    ),
    Layer.HELD_WHILE_UNREAD: "The cluster inside the guests could not be read, so only a drain moves it",
    Layer.GUEST_STRANDED: "Its guest {workload} cannot leave {node}, which is in maintenance",
    Layer.REPLICA_OF: "It is a replica of {owner}",
    Layer.HOLD_ALL_REPLICAS: "They hold every replica of {owners}",
    Layer.SHARE_A_ROLE: "They are the {role} nodes of the inner cluster[, {cluster}]",
    Layer.MOVES_ONLY_GUESTS: "This plan moves only guests",
    Layer.NO_HOST_DRAINED: "No host is drained",
    Shutdown.NODE_NOT_DRAINABLE: "Its node {node} cannot be drained, so it keeps running",
    Shutdown.NODE_MUST_STAY: "It keeps running",
    Shutdown.SHUTDOWN_FORBIDDEN: "Its node {node} gets drained, but it is not shut down",
    Shutdown.OTHERS_MUST_RUN: "Its node {node} gets drained, but it keeps running, as {workloads} must too",
    Shutdown.SHUTDOWN_NOT_ASKED: (
        "Its node {node} gets drained",
        "To have `trimtab drain` also stop it, {remedy}",
    ),
    Shutdown.RUNS_TRIMTAB: "Its node {node} gets drained, but it keeps running, as trimtab runs in it",
    Shutdown.WILL_SHUT_DOWN: "Its node {node} gets drained, and `trimtab drain` then shuts it down",
    Shutdown.NO_LONGER_A_NODE: "It is no longer known to be a node",
    Shutdown.GUEST_ELSEWHERE: "It is on {node} now",
    Shutdown.GUEST_UNSETTLED: "It is moving",
    Shutdown.INNER_NOT_READ: "Its Kubernetes cluster was not read",
}

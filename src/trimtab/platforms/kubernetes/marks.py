"""The keys of everything that trimtab writes on a cluster, so that reading can tell it from others' work."""

PREFIX = "trimtab/"

# Annotation on a node that `trimtab drain` cordoned. With the cordon, the node reads as in maintenance.
DRAIN = f"{PREFIX}drain"
DRAIN_FORMAT = f"{DRAIN}-format"  # beside it. A mark without one has the first version
SCALE_IN = "-for-scale-in"  # ends the value of that mark where nobody asked for the drain
# Label on a node, with `layers.label_nodes`: the host that its guest runs on.
HOST = f"{PREFIX}host"
# Key of the PreferNoSchedule taint that turns a replacement away from a node.
STEERING_TAINT = f"{PREFIX}steering"
# Begins the key of a label on the node to which the webhook steers one pod.
TARGET = f"{PREFIX}target-"
# Annotation on a pod whose node affinity we added to. Its owner's template then counts instead.
STEERED = f"{PREFIX}steered"
# Label on a Deployment with an extra replica, as `COUNT.EXPIRY`, and `lowered.EXPIRY` until that has gone.
# Also an annotation on the pod that is to go.
SURGE = f"{PREFIX}surge"
# Annotation that users put on the pods of a DaemonSet which serves only its own node. We only read it.
NODE_LOCAL = f"{PREFIX}node-local"

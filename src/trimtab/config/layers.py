"""What applies when one config names both the hosts and the cluster that runs in their guests."""

from trimtab.config.values import Count, Section


class LayerSettings(Section):
    balance_pods: bool = True
    label_nodes: bool = False
    shut_down: bool = False  # in a drain, the guests of nodes that cannot migrate
    shutdown_timeout: Count = 300  # whole seconds

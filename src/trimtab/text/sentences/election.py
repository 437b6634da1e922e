"""Who else may change the cluster."""

from trimtab.model.kinds.election import Leader
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Leader.OTHER_COMMAND: (
        "Another trimtab[ (process {process:plain})][ (on {holder})] is acting on this cluster"
    ),
    Leader.CLUSTER_TAKEN: ("", "Wait for it to end, or stop it"),
    Leader.COMMAND_ACTS: "A one-off command[ (process {process:plain})][ (on {holder})] is acting",
    Leader.DAEMON_ACTS: "The daemon[ (process {process:plain})][ (on {holder})] is moving workloads",
    Leader.OTHER_DAEMON: "Another daemon[ (process {process:plain})][ (on {holder})] leads",
    Leader.OTHER_SCALER: "Another trimtab[ (process {process:plain})][ (on {holder})] scales this cluster",
    Leader.LEASE_UNREAD: "The lease cannot be read or written",
    Leader.WAITED_IN_VAIN: ("Gave up after waiting {seconds:duration}", "Nothing was changed"),
    Leader.NO_HA_MASTER: (
        "daemon.master_only is set, and the cluster has no HA master",
        "Set up HA, or turn that off",
    ),
    Leader.NOT_HA_MASTER: "daemon.master_only is set, and the HA master is {master}, not {host}",
    Leader.NO_COMMAND_LEASE: "A daemon on another machine cannot be asked to give way",
    Leader.NO_DAEMON_LEASE: (
        "No lease can be kept in the cluster",
        "Daemons on other machines will not see this one. Run only one, or {remedy}",
    ),
    Leader.NO_SCALER_LEASE: ("No lease can be kept in the cluster", "Let only this instance scale it"),
}

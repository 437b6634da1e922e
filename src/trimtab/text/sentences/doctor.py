"""What `doctor` finds."""

from trimtab.model.kinds.doctor import Access, Checkup, Clocks, Rival, SecretFile, Setup, Tls, Versions
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    SecretFile.SECRET_READABLE: "{path} holds a secret, and other users can read it (mode {permissions})",
    SecretFile.SECRET_WRITABLE: "{path} holds a secret, and other users can change it (mode {permissions})",
    SecretFile.SECRET_OF_OTHER_USER: "{path} holds a secret, and belongs to the user {owner}",
    SecretFile.SECRET_EXPOSED: ("", "To mend it, run `{command}`"),
    Checkup.CHECK_ERROR: ("This could not be checked"),
    Checkup.CHECK_CRASHED: (
        "This could not be checked, because of an unexpected {error}. That is a bug in trimtab"
    ),
    Checkup.NEEDS_LOGIN: ("Not checked, as the login failed"),
    Checkup.NEEDS_READ: ("Not checked, as the cluster could not be read"),
    Checkup.NODES_UNCHECKED: ("{nodes} could not be asked"),
    Checkup.CHECKS_FAILED: ("{count:count check} failed"),
    Checkup.NO_CHECK_FAILED: ("No check failed"),
    Checkup.CHECKS_WARN: ("{count:count check} {count:has/have} warnings"),
    Checkup.CHECKS_NOT_MADE: ("{count:count check} could not be made in full"),
    Checkup.BUNDLE_SAVED: (
        "Saved {count:count request} and the replies in {path}, without secrets",
        "To replay it, run `trimtab plan --snapshot {argument}`",
    ),
    Checkup.BUNDLE_HAS_NAMES: ("It has the names of your nodes and workloads. To hide them, add --disguise"),
    Access.LOGGED_IN: ("Logged in as {login}"),
    Access.LOGIN_IMPOSSIBLE: ("The login cannot be tried"),
    Access.SECRET_FILE_MISSING: ("There is no file {path}", "Create it, paste the secret and press Ctrl-D:"),
    Access.API_UNREACHABLE: ("The API cannot be reached"),
    Access.TOKEN_REJECTED: (
        "The token was not accepted",
        "Check that it exists, has not expired and has this secret. As root on any node:",
    ),
    Access.LOGIN_REJECTED: ("The login was not accepted"),
    Access.ALL_GRANTED: ("The login has all that this config needs"),
    Access.GRANTS_MISSING: ("{login} lacks {privileges:all} on {path}", "As root on any node:"),
    Access.TOKEN_NEEDS_OWN_GRANT: ("A token with privilege separation needs a grant of its own"),
    Access.HIDDEN_BY_ACL: ("", "To see the ACLs, as root on any node:"),
    Access.RBAC_MISSING: (
        "{login} may not {verbs:or} {resources:all}[ in {namespace}]",
        "As a cluster administrator:",
    ),
    Access.NEEDED_TO_READ: ("The cluster cannot be read in full without that"),
    Access.NEEDED_TO_MOVE: ("No {WORKLOAD} can be {MOVED} without that"),
    Access.NEEDED_TO_CORDON: "No node can be cordoned, and no pod steered by taints, without that",
    Access.NEEDED_FOR_LEASES: "Without that, two instances could act at once",
    Access.NEEDED_FOR_SETTING: ("{setting} needs that"),
    Access.NEEDED_FOR_RECORDS: (
        "Without that, instances on other machines do not see this one's drains or leases"
    ),
    Access.NEEDED_FOR_CONSTRAINTS: ("Without that, some constraints go unseen or keep guests in place"),
    Access.NEEDED_FOR_USE: ("Without that, real use is not known"),
    Access.NEEDED_FOR_EVENTS: ("Without that, no Event says why a pod was evicted"),
    Tls.CERTIFICATE_TRUSTED: ("The certificate of {host} is trusted, and valid until {until:date}"),
    Tls.CERTIFICATE_UNSEEN: ("The certificate of {host} could not be fetched"),
    Tls.CERTIFICATE_UNTRUSTED: ("The certificate of {host} is not trusted"),
    Tls.CERTIFICATE_OF_OTHER_NAME: ("The certificate of {host} is for {names}, and not for this name"),
    Tls.CERTIFICATE_NOT_LISTED: ("proxmox.fingerprints does not list the certificate of {host}"),
    Tls.CERTIFICATE_EXPIRED: ("The certificate of {host} expired on {until:date}"),
    Tls.CERTIFICATE_EXPIRES: ("The certificate of {host} expires on {until:date}"),
    Tls.CERTIFICATE_UNVERIFIED: (
        "The certificate of {host} is not verified, so whoever is in between can take the secret"
    ),
    Tls.NO_TLS: ("{host} is reached without TLS"),
    Tls.FETCH_CA: ("", "To trust the cluster's own CA, {remedy} after this:"),
    Tls.PIN_FINGERPRINT: ("", "To trust it, {remedy}. First compare that with what root sees on the node:"),
    Tls.RENEW_ON_NODE: ("", "To renew Proxmox's own, as root on that node:"),
    Tls.RENEW_BY_KUBEADM: ("", "Where kubeadm made it, as root on the control plane:"),
    Tls.SET_KUBE_CA: ("", "To trust the cluster's CA, fetch it as ca.crt and run:"),
    Clocks.CLOCKS_AGREE: ("This machine's clock agrees with the cluster's"),
    Clocks.OWN_CLOCK_OFF: (
        "This machine's clock is {seconds:duration} {direction} the cluster's",
        "On whichever side is wrong:",
    ),
    Clocks.NODE_CLOCKS_OFF: (
        "The clock of {nodes} is {seconds:duration} {direction} that of {reference}",
        "As root on {nodes}:",
    ),
    Versions.VERSION_SUPPORTED: ("Version {version} is supported"),
    Versions.VERSION_UNSUPPORTED: (
        "Version {version}[ on {nodes}] is not supported, as trimtab needs {least} or later",
        "Upgrade it",
    ),
    Versions.VERSION_UNTESTED: (
        "Version {version}[ on {nodes}] is newer than any that trimtab was tested with"
    ),
    Versions.NO_NESTED_POOLS: (
        "Version {version} on {nodes} cannot record drains and leases",
        "As root on {nodes}:",
    ),
    Versions.VERSIONS_MIXED: (
        "{nodes} {nodes:runs/run} {version} and others {newest}, from which a running VM cannot migrate back",
        "To update, as root on {nodes}:",
    ),
    Versions.MAJOR_VERSIONS_MIXED: (
        "{nodes} {nodes:runs/run} {version} and others {newest}, from which a running VM cannot migrate back",
        "To prepare the upgrade, as root on {nodes}:",
    ),
    Versions.KUBELETS_DIFFER: (
        "The kubelet of {nodes} is {version}, and the API server {newest}",
        "To finish the upgrade, begin with:",
    ),
    Setup.SECRETS_PRIVATE: ("No other user can read {paths}"),
    Setup.NO_SECRET_FILE: ("The config names no file with a secret"),
    Setup.STATE_WRITABLE: ("{path} can be written"),
    Setup.STATE_CAN_BE_MADE: ("{path} can be created"),
    Setup.STATE_UNWRITABLE: ("{path} cannot be written, and nothing moves without a journal"),
    Setup.STATE_NOT_A_DIRECTORY: (
        "{path} is not a directory, so no journal can be kept",
        "Name another in state_dir",
    ),
    Setup.STATE_NEARLY_FULL: ("{path} has only {size:bytes} free", "Make room there:"),
    Setup.STATE_OPEN_TO_ALL: ("Any user can change the journal in {path}"),
    Setup.STATE_OF_OTHER_USER: (
        "{path} belongs to {owner}, whose daemon would not share a journal with this user",
        "Run commands as that user:",
    ),
    Setup.JOURNAL_UNREADABLE: ("The journal cannot be used"),
    Setup.NAMES_ALL_MATCH: ("Every rule and name in the config matches something"),
    Setup.GOAL_IMPOSSIBLE: ("The config does not fit the cluster"),
    Setup.PATTERN_MATCHES_NOTHING: ("{setting}: '{name}' matches nothing", "To see what there is:"),
    Setup.CLUSTER_READ: ("Read {nodes:count {NODE}} and {count:count {WORKLOAD}}"),
    Setup.CLUSTER_UNREAD: ("The cluster cannot be read"),
    Setup.ALL_CAN_DRAIN: ("Each of {count:count node} could be drained"),
    Setup.DRAINS_BLOCKED: ("A drain of {nodes} would be blocked, as listed below"),
    Setup.DRAINS_UNPLANNED: (
        "The drain of {nodes} was not planned in full, so room elsewhere is not checked",
        "To check one:",
    ),
    Rival.NO_OTHER_BALANCER: ("No other balancer was seen"),
    Rival.CRS_BALANCES: (
        "Proxmox's own balancer is on, so trimtab leaves the HA guests that it moves to it",
        "To turn it off, as root on any node:",
    ),
    Rival.STEADY_MIGRATIONS: (
        "{login} has made {count:count migration} in the last week, as another balancer would. Two "
        "balancers undo each other's work",
        "If it is ProxLB, on its machine:",
    ),
    Rival.OTHER_TRIMTAB: (
        "Another trimtab leads this cluster[: {holder}]. A daemon started here would stand by",
        "If that is not meant, on its machine:",
    ),
    Rival.DESCHEDULER_RUNS: (
        "The descheduler runs in {namespace}, and may evict the pods that trimtab has placed",
        "To stop it:",
    ),
    Rival.NODE_AUTOSCALER_RUNS: (
        "{program} is at work[ in {namespace}], and may remove the nodes that a drain or a plan fills",
        "To keep it off a node:",
    ),
    Rival.KURED_RUNS: (
        "kured runs in {namespace}, and drains and restarts nodes without asking trimtab",
        "To pause it during a roll:",
    ),
}

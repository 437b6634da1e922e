"""What the stand-in for ProxLB logs beyond the daemon's lines."""

from trimtab.model.kinds.proxlb import ProxlbNote
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    ProxlbNote.STOPGAP_JOURNAL: (
        "The journal is kept in {directory}",
        "Add StateDirectory=trimtab to the unit",
    ),
    ProxlbNote.NEEDS_STATE_DIRECTORY: (
        "With a ProxLB config, add StateDirectory=trimtab to the unit, or set STATE_DIRECTORY"
    ),
    ProxlbNote.FLAG_WITHOUT_EFFECT: "-m has no effect on {nodes}",
    ProxlbNote.NOBODY_IS_MASTER: "Only the HA master may act, and the cluster has none, so nothing moves",
    ProxlbNote.RUN_MOVED_NOTHING: (
        "This run moved nothing",
        "To empty a node beside a daemon, use `trimtab drain`",
    ),
    ProxlbNote.INVENTORY_MISSING: "Tags, pools, versions and disks are missing from this run's output",
}

"""Proxmox HA's own maintenance mode."""

from trimtab.model.kinds.ha import HaMaintenance, HaPlan
from trimtab.text.sentences import Sentences

ENABLE = "`ha-manager crm-command node-maintenance enable {node}`"
DISABLE = "`ha-manager crm-command node-maintenance disable {node}`"

SENTENCES: Sentences = {
    HaPlan.HA_COMMAND_NEEDED: (
        "It leaves {node} only in HA maintenance, for which Proxmox has no API",
        f"Run {ENABLE} on a node, or set {{KEY:proxmox.ha_command}}",
    ),
    HaPlan.HA_COMMAND_LACKING: (
        "HA keeps guests on {nodes}, so a drain there needs HA maintenance, for which Proxmox has no API",
        "Set {KEY:proxmox.ha_command}, or run trimtab as root on a node",
    ),
    HaPlan.HA_PROGRAM_MISSING: "{KEY:proxmox.ha_command} names {program}, which is not found",
    HaPlan.HA_WILL_CHOOSE: "With {node} in HA maintenance, HA would choose {target} for it",
    HaPlan.HA_HAS_NO_TARGET: "With {node} in HA maintenance, HA's rules would leave it no other node",
    HaPlan.HA_WILL_MOVE: "HA migrates it once {node} is in HA maintenance",
    HaPlan.HA_WOULD_TAKE_OTHERS: (
        "It leaves {node} only in HA maintenance, in which HA would also migrate {workloads}"
    ),
    HaPlan.HA_MAINTENANCE_PLANNED: (
        "{nodes} will be put in HA maintenance[, and HA will migrate {workloads} away, and back when it ends]"
    ),
    HaPlan.HA_MAINTENANCE_IN_TURN: (
        "Each node is put in HA maintenance for its turn[, after which HA brings back {workloads}]"
    ),
    HaPlan.HA_RESTARTS_TWICE: (
        "HA will restart {workloads} to migrate {workloads:it/them}, and again on the way back"
    ),
    HaPlan.HA_TARGETS_ESTIMATED: "HA's {scheduler} scheduler may choose other targets for {workloads}",
    HaMaintenance.HA_ENTERED_BY_TRIMTAB: "trimtab has put it in HA maintenance",
    HaMaintenance.HA_LEFT_AS_FOUND: (
        "{node} stays in HA maintenance, as trimtab did not put it there",
        f"To end that, run {DISABLE} on a node",
    ),
    HaMaintenance.HA_UNTIL_UNDRAIN: "{node} stays in HA maintenance until `trimtab undrain {node}`",
    HaMaintenance.HA_ENTERING: "Putting {nodes} in HA maintenance",
    HaMaintenance.HA_LEAVING: "Ending the HA maintenance of {node}",
    HaMaintenance.HA_NOT_ENTERED: (
        "{node} could not be put in HA maintenance",
        f"Check {{KEY:proxmox.ha_command}}, or run {ENABLE} on a node",
    ),
    HaMaintenance.HA_NOT_LEFT: (
        "The HA maintenance of {node} could not be ended",
        f"Check {{KEY:proxmox.ha_command}} or run {DISABLE} on a node, and then `trimtab undrain {{node}}`",
    ),
    HaMaintenance.HA_LEFT: "The HA maintenance of {node} has ended[, and HA has brought back {workloads}]",
    HaMaintenance.HA_NO_COMMAND: "There is no command for that here",
    HaMaintenance.HA_NODE_NAME_UNSAFE: "The name {node} is not safe to pass to a command",
    HaMaintenance.HA_COMMAND_FAILED: "{program} exited with {code:plain}",
    HaMaintenance.HA_COMMAND_TIMED_OUT: "{program} did not end within {seconds:duration}",
    HaMaintenance.HA_COMMAND_NOT_STARTED: "{program} could not be started",
    HaMaintenance.HA_SHOWS_NO_CHANGE: (
        "The command succeeded, but after {seconds:duration} HA shows no change"
    ),
    HaMaintenance.HA_MOVES_IT: "HA migrates it for the maintenance of {node}",
    HaMaintenance.HA_BRINGS_IT_BACK: "HA brings it back after the maintenance of {node}",
    HaMaintenance.HA_NOT_SETTLED: "HA has yet to finish migrating {workloads}",
    HaMaintenance.HA_LRM_NOT_BACK: "Its HA service (pve-ha-lrm) is not back yet",
    HaMaintenance.HA_RETURN_RESTARTS: (
        "HA will restart {workloads} to bring {workloads:it/them} back to {node}"
    ),
}

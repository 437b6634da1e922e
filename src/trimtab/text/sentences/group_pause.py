"""A pause for one service or node group."""

from trimtab.model.kinds.group_pause import GroupPause
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    GroupPause.GROUP_PAUSED: (
        "{group} is paused[ until {until:date}]",
        "`{PROGRAM} policy resume {name}` ends that",
    ),
    GroupPause.GROUP_RESUMED: "{group} follows its policy again",
    GroupPause.GROUP_WAS_NOT_PAUSED: "{group} was not paused",
    GroupPause.GROUP_PAUSED_ONLY_HERE: "The pause holds only this state directory's scaler",
    GroupPause.GROUP_NOT_PAUSED: "Nothing was paused",
    GroupPause.GROUP_NOT_RESUMED: "The group may still be paused",
    GroupPause.GROUP_HAS_NO_SCALER: "No scaler has listed this group in the cluster",
    GroupPause.PAUSES_OUT_OF_REACH: "The pauses in the cluster cannot be changed",
    GroupPause.PAUSES_UNREADABLE: (
        "This login may not read the Lease {lease}, so it misses pauses that are set elsewhere",
        "Grant it `get` and `update` on that Lease",
    ),
    GroupPause.NO_SCALER_HERE: (
        "No scaler runs with the state directory {directory}",
        "Run this on the scaler's machine, as its user and with its config",
    ),
}

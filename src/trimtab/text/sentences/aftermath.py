"""What a migration that failed or hangs has left behind, and what a person should do about it."""

from trimtab.model.kinds.aftermath import Aftermath
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Aftermath.STAYED: "See the task's log on {source}",
    Aftermath.MOVED_ANYWAY: (
        "It did move, so do not migrate it again",
        "Check on {source} what the task's log says was left there",
    ),
    Aftermath.LOCK_LEFT: (
        "A migration has left it locked",
        "Make sure that it runs on no other node, then run `{tool} unlock {vmid}` on {node}",
    ),
    Aftermath.TASK_HANGS: (
        "It should have taken {estimate:duration}, and the guest is still on {node}",
        "See the task's log on {node}, and stop the task if it makes no progress",
    ),
}

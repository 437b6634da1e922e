"""Why the daemon leaves a workload or a node alone for a while."""

from trimtab.model.kinds.reprieve import Reprieved
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Reprieved.MOVED_BY_HAND: "{workload} was migrated by hand, so it stays until {until:time}",
    Reprieved.EMPTIED_BY_HAND: "{node} is not filled until {until:time}: a person moved a guest off it",
    Reprieved.ON_PROBATION: "{node} is not filled until {until:time}: it is back from a failure",
}

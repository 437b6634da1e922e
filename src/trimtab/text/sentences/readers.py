"""What the readers of all platforms say alike."""

from trimtab.model.kinds.readers import Marked, Unmatched
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Marked.NODE_IGNORED: "nodes.ignore lists it",
    Marked.LISTED_FOR_MAINTENANCE: "nodes.maintenance lists it",
    Marked.DRAINED_BY_COMMAND: "`trimtab drain` took it out of service",
    Unmatched.UNMATCHED_NODE: "{setting}: '{name}' matches no node[. Did you mean '{closest}'?]",
    Unmatched.UNMATCHED_GUEST: "{setting}: '{name}' matches no guest",
    Unmatched.UNMATCHED_POOL: (
        "guests.pools: '{name}' matches no pool that the login can see[. Did you mean '{closest}'?]"
    ),
    Unmatched.UNMATCHED_STORAGE: "storage.ignore: '{name}' matches no shared storage",
}

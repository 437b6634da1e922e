"""What only the page's answers say."""

from trimtab.model.kinds.page import Watched
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Watched.SAVES_TOO_LITTLE: "No {MOVE} of it is expected to save more overload than it costs",
}

"""The context, the pods and the time that kubectl's flags choose."""

from trimtab.model.kinds.kubectl import Chosen
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Chosen.CONTEXT_USED: "Using the context {context} at {server}",
    Chosen.ASKED_IN_CONTEXT: "Context {context} at {server}:",
    Chosen.POD_NOT_SELECTED: "Its labels do not match {selector}",
    Chosen.TIMEOUT_PASSED: "The --timeout of {seconds:duration} has passed",
    Chosen.WOULD_UNDRAIN: "The maintenance of {node} would end",
    Chosen.NOT_DRAINED: "{node} is in service already",
}

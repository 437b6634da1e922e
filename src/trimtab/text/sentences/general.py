"""Causes that only frame others."""

from trimtab.model.cause import General
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    General.ALL: "",
    General.MORE: "There {count:is/are} {count} more",
}

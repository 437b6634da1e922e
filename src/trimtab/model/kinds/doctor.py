"""What `doctor` finds."""

from enum import auto

from trimtab.model.cause import Kind


class SecretFile(Kind):
    """Who else can get at a file that holds a secret."""

    SECRET_READABLE = auto()
    SECRET_WRITABLE = auto()
    SECRET_OF_OTHER_USER = auto()
    SECRET_EXPOSED = auto()

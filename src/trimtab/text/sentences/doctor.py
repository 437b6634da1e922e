"""What `doctor` finds."""

from trimtab.model.kinds.doctor import SecretFile
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    SecretFile.SECRET_READABLE: "{path} holds a secret, and other users can read it (mode {permissions})",
    SecretFile.SECRET_WRITABLE: "{path} holds a secret, and other users can change it (mode {permissions})",
    SecretFile.SECRET_OF_OTHER_USER: "{path} holds a secret, and belongs to the user {owner}",
    SecretFile.SECRET_EXPOSED: ("", "To mend it, run `{command}`"),
}

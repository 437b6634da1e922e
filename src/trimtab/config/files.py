"""Reads the files that a user names."""

import pwd
from pathlib import Path

from trimtab.model.errors import InputError
from trimtab.model.wording import amount_text


def read_bounded(path: Path, limit: int, source: str) -> bytes:
    """`source` is what an error calls the file."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}") from None
    if len(content) > limit:
        raise InputError(f"{source}: larger than the limit of {amount_text('disk', limit)}")
    return content


def read_text(path: Path, limit: int, source: str) -> str:
    return text_of(read_bounded(path, limit, source), source)


def text_of(content: bytes, source: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{source}: is not UTF-8 text; save the file as UTF-8") from None


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)

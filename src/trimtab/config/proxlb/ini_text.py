"""INI as sections of text. Errors name the line but never quote it: it may hold a secret."""

import configparser
import io
import json
import re

from trimtab.model.errors import InputError

# configparser's time grows with the square of either.
MAX_LINES = 5_000
MAX_SPACES = 200
HEADING = re.compile(r"^\[(proxmox|balancing|vm_balancing|service)\]", re.IGNORECASE | re.MULTILINE)


def is_ini(content: bytes) -> bool:
    text = _decoded(content, errors="replace")
    return bool(HEADING.search(text.lstrip()))


def parse_ini(content: bytes, source: str) -> dict[str, dict[str, str]]:
    """Blank values are left out, and `%%` is `%`."""
    parser = configparser.ConfigParser(interpolation=None)
    try:
        text = _decoded(content, errors="strict")
        if text.count("\n") > MAX_LINES:
            raise InputError(f"{source}: more than the limit of {MAX_LINES:,} lines")
        if any(len(spaces) > MAX_SPACES for spaces in re.findall(r"[^\S\n]+", text)):
            raise InputError(f"{source}: more than the limit of {MAX_SPACES} spaces in a row")
        parser.read_string(text)
    except UnicodeDecodeError as error:
        cause = f"unreadable character at position {error.start}; save the file as UTF-8 text"
        raise InputError(f"{source}: {cause}") from None
    except configparser.MissingSectionHeaderError as error:
        raise InputError(f"{source}: line {error.lineno}: comes before the first [section]") from None
    except (configparser.DuplicateOptionError, configparser.DuplicateSectionError) as error:
        raise InputError(f"{source}: line {error.lineno}: repeats an earlier key or section") from None
    except configparser.ParsingError as error:
        raise InputError(f"{source}: line {error.errors[0][0]}: should be 'key: value'") from None
    sections = {name: dict(parser[name]) for name in parser.sections()}
    for name, values in sections.items():
        for key, value in values.items():
            if re.search(r"\n.*[:=]", value):
                cause = "the next line is indented further, so it is taken for part of this value"
                raise InputError(f"{source}: [{name}] {key}: {cause}")
    return {
        name: {key: value.replace("%%", "%") for key, value in values.items() if value}
        for name, values in sections.items()
    }


def _decoded(content: bytes, errors: str) -> str:
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors).read()

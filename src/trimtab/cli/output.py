"""The two streams. Results go to standard output, and everything else to standard error."""

import json
import os
import sys
from collections.abc import Iterable
from contextvars import ContextVar
from functools import cache
from typing import TextIO

import yaml
from rich.console import Console
from rich.text import Text

from trimtab.cli.views.text import line
from trimtab.model.cause import Reason
from trimtab.text.json import to_json
from trimtab.text.voice import COMMAND_VOICE

AS_YAML = ContextVar("AS_YAML", default=False)  # whether the command that is running prints its JSON as YAML


def show(lines: Iterable[Text]) -> None:
    _print(sys.stdout, lines)


def tell(lines: Iterable[Text]) -> None:
    _print(sys.stderr, lines)


def show_json(document: object) -> None:
    text = json.dumps(to_json(document, COMMAND_VOICE.get()), indent=2) + "\n"
    _write(sys.stdout, yaml.safe_dump(json.loads(text), sort_keys=False) if AS_YAML.get() else text)


def warn(warnings: Iterable[Reason]) -> None:
    tell(line(("warning: ", "yellow"), warning) for warning in dict.fromkeys(warnings))


def error(message: str) -> None:
    tell(line(("error: ", "bold red"), part) for part in message.rstrip("\n").split("\n"))


def ask(question: str) -> str:
    _write(sys.stderr, line(question).plain)
    answer = b""
    try:
        answer = sys.stdin.buffer.readline()
    finally:
        if not answer.endswith(b"\n"):  # Ctrl-C and Ctrl-D leave the cursor after the question
            _write(sys.stderr, "\n")
    return answer.decode(errors="replace").strip()


@cache
def console(stream: TextIO) -> Console:
    return Console(file=stream, soft_wrap=True)


def _print(stream: TextIO, lines: Iterable[Text]) -> None:
    if stream.isatty():
        for text in lines:
            console(stream).print(text)
    else:
        _write(stream, "".join(f"{text.plain}\n" for text in lines))


def _write(stream: TextIO, text: str) -> None:
    try:
        stream.write(text)
        stream.flush()
    except BrokenPipeError:
        # A reader that has seen enough must not change the exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

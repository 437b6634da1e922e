"""Runs trimtab as a user does: a process of its own, with pipes or on a terminal."""

import io
import json
import os
import pty
import select
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from unittest.mock import patch

import pytest

from trimtab.cli.main import main

TIMEOUT = 120
# Only a controlling terminal turns a typed Ctrl-C into a signal, and a background job inherits it ignored.
ADOPT_TERMINAL = """
import os, signal, sys
os.login_tty(os.dup(0))
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
"""


def command_line(*arguments):
    return [sys.executable, "-m", "trimtab", *map(str, arguments)]


def trimtab(*arguments, expect=0, stdin="", env=None, cwd=None):
    """Checks the exit code, and that no traceback was printed."""
    result = subprocess.run(
        command_line(*arguments),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=TIMEOUT,
    )
    assert result.returncode == expect, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    assert "Cause({" not in result.stdout + result.stderr
    return result


def trimtab_in_process(*arguments, expect=0, stdin="", env=None):
    """The same entry point without a second of start-up, for tests that need no process of their own."""
    command, out, errors = ["trimtab", *map(str, arguments)], io.StringIO(), io.StringIO()
    streams = {"stdin": io.TextIOWrapper(io.BytesIO(stdin.encode())), "stdout": out, "stderr": errors}
    with (
        patch.multiple(sys, argv=command, excepthook=sys.excepthook, **streams),  # typer replaces the hook
        patch.dict(os.environ, env or {}),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    assert ending.value.code == expect, out.getvalue() + errors.getvalue()
    return subprocess.CompletedProcess(command, expect, out.getvalue(), errors.getvalue())


def trimtab_json(*arguments, **options):
    return json.loads(trimtab(*arguments, "--json", **options).stdout)


class Terminal:
    def __init__(self, process, descriptor):
        self.process, self._descriptor = process, descriptor
        self._seen = b""

    @property
    def screen(self):
        return self._seen.decode(errors="replace")

    def wait_for(self, text):
        deadline = time.monotonic() + TIMEOUT
        while text not in self.screen:
            assert self._read(deadline), f"never printed {text!r}:\n{self.screen}"

    def type(self, text):
        os.write(self._descriptor, text.encode())

    def exit_code(self):
        deadline = time.monotonic() + TIMEOUT
        while self._read(deadline):
            pass
        return self.process.wait(TIMEOUT)

    def _read(self, deadline):
        if not select.select([self._descriptor], [], [], max(deadline - time.monotonic(), 0))[0]:
            return False
        try:
            chunk = os.read(self._descriptor, 65536)
        except OSError:  # how Linux says that the other end has closed
            return False
        self._seen += chunk
        return bool(chunk)


@contextmanager
def on_terminal(*arguments):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    command = [sys.executable, "-c", ADOPT_TERMINAL, *command_line(*arguments)]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    try:
        yield Terminal(process, ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def pipe_that_nobody_reads(stack):
    ends = os.pipe()
    for end in ends:
        stack.callback(os.close, end)
    os.set_blocking(ends[1], False)
    with suppress(BlockingIOError):
        while True:
            os.write(ends[1], b"x" * 4096)
    os.set_blocking(ends[1], True)
    return ends[1]

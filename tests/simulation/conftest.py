import json
import signal
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.command import command_line


def _ignore_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@pytest.fixture
def launch():
    """Starts `trimtab simulate proxmox` on a free port, as a shell starts a background job."""
    with ExitStack() as stack:

        def start(*flags):
            command = command_line("simulate", "proxmox", "--port", 0, *flags)
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(command, preexec_fn=_ignore_interrupts, **pipes))
            stack.callback(process.terminate)
            return process

        yield start


@pytest.fixture
def serve(launch):
    """Gives what `--json` prints."""

    def start(*flags):
        process = launch("--json", *flags)
        return json.loads(process.stdout.readline() or pytest.fail(process.stderr.read()))

    return start

"""Starts the real programs that scaling is tested on. Tests that use them carry the `scaling` marker."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.platforms.kubernetes.bed.control_plane import DIE_WITH_PARENT
from tests.platforms.kubernetes.bed.waiting import wait_until

OPENTOFU = Path(__file__).parents[2] / ".peers" / "opentofu" / "bin" / "tofu"
PACKAGES = "install Debian's prometheus and prometheus-alertmanager"


def program(name):
    """Its path. Without it the test is skipped, or fails under `make test-scaling`."""
    if found := shutil.which(OPENTOFU if name == "tofu" else name):
        return str(found)
    remedy = "`make test-scaling` installs it" if name == "tofu" else PACKAGES
    return skip_or_fail(f"no {name} here; {remedy}")


def skip_or_fail(reason):
    return pytest.fail(reason) if os.environ.get("SCALING_TESTS_REQUIRED") else pytest.skip(reason)


@contextmanager
def reserved_address():
    """HOST:PORT. Meanwhile Linux never offers the port as a free one, but lets a server name it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@contextmanager
def serving_program(name, flags, folder, url, tls=True, login=None):
    """Yields an HTTP client for it, once `/-/ready` says so."""
    command, log = (
        [sys.executable, "-S", "-c", DIE_WITH_PARENT, program(name), *flags],
        folder / f"{name}.log",
    )
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, env={}, stdout=output, stderr=output)

    def is_ready():
        assert process.poll() is None, log.read_text()
        try:
            return http.get("/-/ready").is_success
        except httpx.TransportError:
            return False

    try:
        with httpx.Client(base_url=url, verify=tls, auth=login, trust_env=False, timeout=30) as http:
            wait_until(is_ready, name)
            yield http
    finally:
        process.kill()
        process.wait()

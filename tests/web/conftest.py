import os
import re
import shutil
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support import fake_platform
from tests.support.causes import has, logged
from tests.support.unattended import LOGIN, World
from tests.web.attended import TOKEN, Attended
from tests.web.browsing import DESKTOP
from trimtab.config.settings import Settings
from trimtab.daemon.loop import Daemon
from trimtab.model.kinds.run import RunNotice

PATIENCE = 120_000  # milliseconds
PROMPT = {"sustain": 0, "objective": "balance", "rest": 0, "settle": 0, "aim": 1}


class WholeFake(fake_platform.FakePlatform):
    """Also shows what the snapshot says beside its nodes and workloads."""

    def __init__(self, snapshot, clock):
        super().__init__(snapshot, clock)
        self._first, self.name = snapshot, snapshot.platform or "proxmox"

    def observe(self, afresh=()):
        seen = super().observe(afresh)
        return replace(self._first, platform=self.name, nodes=seen.nodes, workloads=seen.workloads)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def attended(tmp_path, caplog, stack):
    """A daemon with its web server, after its first cycle. By default it asks first."""

    def attended(nodes, *parts, daemon=None, sections=None, version="9.2", **options):
        world = stack.enter_context(World(tmp_path, nodes, *parts, version=version))
        one = world.start(daemon={**PROMPT, "ask_first": True, **(daemon or {})}, **(sections or {}))
        one.tick()
        served = stack.enter_context(Attended(one.daemon, world.clock, **options))
        served.world, served.instance = world, one
        return served

    caplog.set_level("INFO", "trimtab")
    yield attended
    assert not has(logged(caplog.get_records("call")), RunNotice.BUG)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("PAGE_TESTS_REQUIRED") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Whatever else a test asserts, no script fails, no policy is violated, and no other server is asked."""
    context, problems = browser.new_context(viewport=DESKTOP), []
    context.set_default_timeout(PATIENCE)

    def visit(url, token=TOKEN):
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda line: re.search("Policy|Trusted", line.text) and problems.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        page.goto(f"{url}#token={token}" if token else url)
        return page

    yield visit
    context.close()
    assert problems == []


@pytest.fixture
def on_fake(stack, tmp_path):
    """For what Proxmox cannot hold: any name, unknown amounts, 500 nodes."""

    def on_fake(snapshot, policy_api=None, **sections):
        clock, daemon = fake_platform.AlarmClock(), {**PROMPT, "ask_first": True}
        settings = Settings(proxmox=LOGIN, state_dir=tmp_path, daemon=daemon, **sections)
        platform = WholeFake(snapshot, clock)
        daemon = Daemon(lambda: settings, lambda _: [(platform, settings)], clock)
        stack.callback(daemon.close)
        daemon.tick()
        return stack.enter_context(Attended(daemon, clock, policy_api=policy_api))

    return on_fake

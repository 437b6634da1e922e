from contextlib import ExitStack

import pytest

from tests.support.causes import has, logged
from tests.support.unattended import World
from tests.web.attended import Attended
from trimtab.model.kinds.run import RunNotice

PROMPT = {"sustain": 0, "calm": 0, "rest": 0, "settle": 0, "aim": 1}


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def attended(tmp_path, caplog, stack):
    """A daemon with its web server, after its first cycle. By default it asks first."""

    def attended(nodes, *parts, daemon=None, sections=None, **options):
        world = stack.enter_context(World(tmp_path, nodes, *parts))
        one = world.start(daemon={**PROMPT, "ask_first": True, **(daemon or {})}, **(sections or {}))
        one.tick()
        served = stack.enter_context(Attended(one.daemon, world.clock, **options))
        served.world, served.instance = world, one
        return served

    caplog.set_level("INFO", "trimtab")
    yield attended
    assert not has(logged(caplog.get_records("call")), RunNotice.BUG)

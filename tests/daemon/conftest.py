from contextlib import ExitStack

import pytest

from tests.support.causes import has, logged
from tests.support.unattended import World
from trimtab.model.kinds.run import RunNotice


@pytest.fixture
def world(tmp_path, caplog):
    """Makes worlds. Whatever else a test asserts, no daemon may have run into a bug."""
    caplog.set_level("INFO", "trimtab")
    with ExitStack() as stack:
        yield lambda nodes, *parts, **fields: stack.enter_context(World(tmp_path, nodes, *parts, **fields))
    assert not has(logged(caplog.get_records("call")), RunNotice.BUG)

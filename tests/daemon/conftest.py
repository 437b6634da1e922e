from contextlib import ExitStack

import pytest

from tests.support.unattended import World


@pytest.fixture
def world(tmp_path, caplog):
    """Makes worlds. Whatever else a test asserts, no daemon may have run into a bug."""
    caplog.set_level("INFO", "trimtab")
    with ExitStack() as stack:
        yield lambda nodes, *parts, **fields: stack.enter_context(World(tmp_path, nodes, *parts, **fields))
    assert [one.message for one in caplog.get_records("call") if "a bug in trimtab" in one.message] == []

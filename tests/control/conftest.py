import pytest

from tests.support.operating import Rig


@pytest.fixture
def rig(tmp_path):
    """Makes rigs. Whatever else a test asserts, none of them may have seen an unsafe request."""
    made = []

    def make(snapshot, **settings):
        made.append(Rig(snapshot, tmp_path / f"state-{len(made)}", **settings))
        return made[-1]

    yield make
    assert [fault for one in made for fault in one.platform.unsafe] == []

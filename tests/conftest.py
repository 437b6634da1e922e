import os

import pytest

from tests.support.operating import Rig


@pytest.fixture(autouse=True)
def private_directories(tmp_path_factory, monkeypatch):
    """No test reads the config, or writes the journal, of whoever runs it."""
    home = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    # Set, so that the search never gets as far as a real /etc/trimtab/trimtab.yaml.
    monkeypatch.setenv("TRIMTAB_CONFIG", os.devnull)
    for name in ("STATE_DIRECTORY", "TRIMTAB_DEBUG"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def rig(tmp_path):
    """Makes rigs. Whatever else a test asserts, none of them may have seen an unsafe request."""
    made = []

    def make(snapshot, **settings):
        made.append(Rig(snapshot, tmp_path / f"state-{len(made)}", **settings))
        return made[-1]

    yield make
    assert [fault for one in made for fault in one.platform.unsafe] == []

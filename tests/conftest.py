import os

import pytest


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

import gc
import os
import traceback
from pathlib import Path

import pytest

from tests.support.operating import Rig
from trimtab.model.cause import Cause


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


@pytest.fixture(autouse=True)
def no_cause_as_a_string(monkeypatch):
    """`str` and f-strings would print its repr. It is noted, not raised, as the daemon survives any error."""
    places = []

    def note(cause):
        places.append(traceback.format_stack(limit=2)[0])
        return repr(cause)

    monkeypatch.setattr(Cause, "__str__", note, raising=False)
    yield
    assert places == [], "a cause was turned into a string; use `say`"


@pytest.fixture
def rig(tmp_path):
    """Makes rigs. Whatever else a test asserts, none of them may have seen an unsafe request."""
    made = []

    def make(snapshot, **settings):
        made.append(Rig(snapshot, tmp_path / f"state-{len(made)}", **settings))
        return made[-1]

    yield make
    assert [fault for one in made for fault in one.platform.unsafe] == []


def pytest_configure():
    """No test or fixture reaches the cluster of whoever runs it, by a kubeconfig or a pod's account."""
    os.environ["KUBECONFIG"] = str(Path(os.devnull, "no-kubeconfig"))
    os.environ.pop("KUBERNETES_SERVICE_HOST", None)


def pytest_collection_finish():
    """The modules and the collected tests live to the end, so no collection of garbage need walk them."""
    gc.freeze()
    gc.set_threshold(50_000)

import os

import pytest

from tests.compat.proxlb.rig import Site, many
from trimtab.compat.proxlb import drop_in
from trimtab.model.cause import Cause
from trimtab.model.kinds.daemon import ProxlbNote
from trimtab.text.say import say


@pytest.fixture
def homeless(monkeypatch, tmp_path):
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setattr(drop_in, "LASTING_TEMPORARY", tmp_path)
    return Site(monkeypatch, tmp_path / "proxlb.yaml", "a b", *many(100, 2, "a", 20))


def test_a_user_without_a_home_gets_a_journal_and_is_told_where(homeless, tmp_path):
    stopgap = tmp_path / f"trimtab-{os.getuid()}"
    assert len(homeless.moves()) == 1
    assert (stopgap / "journal.sqlite").exists()
    assert say(Cause(ProxlbNote.STOPGAP_JOURNAL, directory=str(stopgap))) in homeless.log


def test_a_directory_that_others_can_write_is_not_used(homeless, tmp_path):
    (tmp_path / f"trimtab-{os.getuid()}").mkdir()
    (tmp_path / f"trimtab-{os.getuid()}").chmod(0o777)
    result = homeless.run(expect=1)
    assert homeless.migrated == []
    assert "Nothing moves without a journal" in result.stdout

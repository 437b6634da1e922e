"""Configs and flags of version 1 keep their meaning."""

import pytest

from trimtab.app.config import load_without_login, overridden
from trimtab.config.export import native_text
from trimtab.config.override import Override
from trimtab.config.settings import Settings
from trimtab.model.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "trimtab.yaml").write_text(text)
        return load_without_login(path)

    return load


@pytest.mark.parametrize("version", ["", "version: 1\n"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("calm: 0", "objective: balance"),
        ("calm: 600", "objective: balance"),
        ("calm: 86400", "objective: contention"),
        ("hot: 75.5", "overload: 75.5"),
        ("forecast: 0", "use_history: false"),
        ("forecast: 3600, calm: ", "use_history: true"),
    ],
)
def test_an_old_key_becomes_its_successor(load, version, old, new):
    settings = load(f"{version}daemon: {{{old}, rest: 5}}")
    assert settings.model_dump() == load(f"version: 2\ndaemon: {{{new}, rest: 5}}").model_dump()
    assert load(native_text(settings, "")).model_dump() == settings.model_dump()


def test_a_flag_with_an_old_key_changes_only_its_successor():
    tried = overridden(Settings(daemon={"overload": 70}), [Override("--try", "daemon.calm", "0")])
    assert (tried.daemon.objective, tried.daemon.overload) == ("balance", 70)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("version: 2\ndaemon: {calm: 0}", "daemon.calm is replaced by daemon.objective"),
        ("daemon: {hot: 80, overload: 85}", "daemon.hot is replaced by daemon.overload"),
        ("daemon: {calm: never}", "daemon.calm should be a number"),
        ("daemon: {forecast: -1}", "daemon.forecast should be a number"),
        ("daemon: {hot: 101}", "daemon.overload: should be"),
    ],
)
def test_what_cannot_be_migrated_is_named(load, text, error):
    with pytest.raises(InputError, match=error):
        load(text)

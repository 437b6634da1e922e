"""How ipmitool is run, with a script in its place."""

import pytest

from tests.platforms.proxmox.rig import Rig
from trimtab.model.errors import NotPermitted, Refused, Transient, Uncertain

PASSWORD = "-P s3cret"
OFF = "echo 'Chassis Power is off'"


@pytest.fixture
def ipmitool(tmp_path, monkeypatch):
    """Makes a platform whose ipmitool is this script."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def make(script, **keys):
        if script:
            (tmp_path / "ipmitool").write_text(f"#!/bin/sh\ncd '{tmp_path}'\n{script}\n")
            (tmp_path / "ipmitool").chmod(0o700)
        host = {"wake": "ipmi", "address": "127.0.0.1", "user": "me", "password": PASSWORD} | keys
        return Rig(power={"hosts": {"c": host}}).platform

    return make


def test_the_password_is_in_its_environment_and_nothing_else_of_ours_is(ipmitool, tmp_path, monkeypatch):
    monkeypatch.setenv("IPMITOOL_PASSWORD", "another, which it would prefer")
    monkeypatch.setenv("TRIMTAB_TOKEN", "ours")
    script = f"printf '%s\\n' \"$@\" > arguments; env > environment; {OFF}"
    ipmitool(script, address="[::1]:6230", user="-f x", cipher=17).wake("c")
    arguments, environment = ((tmp_path / name).read_text() for name in ("arguments", "environment"))
    assert {"-H::1", "-p6230", "-U-f x", "-C17", "-E"} <= set(arguments.splitlines())
    assert arguments.split()[-3:] == ["chassis", "power", "on"]
    assert "s3cret" not in arguments
    assert f"IPMI_PASSWORD={PASSWORD}\n" in environment
    assert "ours" not in environment
    assert "another" not in environment


def test_warnings_do_not_spoil_an_answer(ipmitool):
    script = f"echo 'Unable to Get Channel Cipher Suites' >&2; printf '\\377\\n'; {OFF}"
    assert ipmitool(script).has_power("c") is False


def test_the_identity_follows_the_address_and_not_the_login(ipmitool):
    def identity(**keys):
        return ipmitool(OFF, **keys).probe("c").identity

    assert (
        identity() == identity(address="127.0.0.1:623", password="new") != identity(address="127.0.0.1:624")
    )


@pytest.mark.parametrize(
    ("script", "error", "words"),
    [
        (None, Refused, "ipmitool is not installed"),
        ("true", Transient, "did not say"),
        ('echo "bad $IPMI_PASSWORD" >&2; exit 1', Transient, r"bad \*\*\*$"),
        (
            "echo 'Set Session Privilege Level to OPERATOR failed: 0x81' >&2; exit 1",
            NotPermitted,
            "privilege",
        ),
        ("echo 'Set Session Privilege Level to OPERATOR failed' >&2; exit 1", Transient, "failed"),
        (f'case "$*" in *status) {OFF};; *) exit 1;; esac', Uncertain, "ipmitool failed"),
    ],
)
def test_a_failure_is_classed_by_what_may_have_happened(ipmitool, script, error, words):
    with pytest.raises(error, match=words):
        ipmitool(script).wake("c")


@pytest.mark.parametrize("password", ["x" * 21, "a\0b"])
def test_a_password_that_ipmi_cannot_carry_is_not_cut_short(ipmitool, password):
    with pytest.raises(NotPermitted, match="password"):
        ipmitool(OFF, password=password).probe("c")


def test_a_password_is_read_at_each_use(ipmitool, tmp_path):
    platform = ipmitool(
        'echo "Chassis Power is $IPMI_PASSWORD"', password=None, password_file=tmp_path / "pw"
    )
    with pytest.raises(NotPermitted, match=r"power\.hosts\.c\.password_file: cannot be read"):
        platform.probe("c")
    for word in ("on", "off"):
        (tmp_path / "pw").write_text(f"{word}\n")
        assert platform.has_power("c") is (word == "on")

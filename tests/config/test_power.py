import json

import pytest

from trimtab.app.config import load_config
from trimtab.config.export import as_written
from trimtab.model.errors import InputError

LOGIN = {"user": "me", "password": "s3cret"}


@pytest.fixture
def power(load):
    return lambda **section: load(json.dumps({"power": section})).power


def test_hosts_take_the_defaults_that_their_method_uses(power, tmp_path):
    hosts = power(
        defaults={"wake": "ipmi", "user": "me", "password_file": "bmc", "cipher": 3, "verify_tls": False},
        hosts={
            "a": {"address": "127.0.0.1"},
            "b": {"wake": "redfish", "address": "https://[::1]/", "password_env": "B", "ca_file": "ca"},
            "c": {"wake": "wol"},
        },
    ).hosts
    a, b, c = hosts.values()
    assert (a.endpoint, a.password_file, a.cipher, a.verify_tls) == (
        ("127.0.0.1", 623),
        tmp_path / "bmc",
        3,
        True,
    )
    assert (b.endpoint, b.user, b.password_file, b.cipher) == (("[::1]", 443), "me", None, None)
    assert (b.verify_tls, b.ca_file) == (True, tmp_path / "ca")
    assert as_written(c) == {"wake": "wol"}


def test_defaults_alone_switch_nothing_off(power):
    assert not power(defaults={"wake": "wol"}).hosts
    assert power(defaults={"wake": "wol"}, hosts={"a": {}}).hosts["a"].wake == "wol"


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ({}, "a needs wake"),
        ({"wake": "ipmi", "user": "me"}, "a needs address and a password for ipmi"),
        ({"wake": "wol", "address": "127.0.0.1"}, "address, which wol does not use"),
        ({"wake": "ipmi", "address": "-x", **LOGIN}, r"a\.address: .*dash"),
        ({"wake": "redfish", "address": "http://127.0.0.1", **LOGIN}, r"a\.address: "),
        ({"wake": "redfish", "address": "me:s3cret@127.0.0.1", **LOGIN}, r"a\.address: "),
        ({"wake": "redfish", "address": "127.0.0.1", "user": "me:s3cret"}, r"a\.user: "),
        ({"wake": "ipmi", "address": "127.0.0.1", "cipher": 0, **LOGIN}, r"a\.cipher: "),
        ({"wake": "ipmi", "address": "127.0.0.1", "password_env": "A", **LOGIN}, "keep only one"),
    ],
)
def test_a_host_that_could_not_be_woken_is_refused(power, host, words):
    with pytest.raises(InputError, match=words) as raised:
        power(hosts={"a": host})
    assert "s3cret" not in str(raised.value)


def test_one_controller_serves_two_hosts_only_as_two_systems(power):
    defaults = {"wake": "redfish", "address": "127.0.0.1", **LOGIN}
    assert len(power(defaults=defaults, hosts={"a": {"system": 1}, "b": {"system": 2}}).hosts) == 2
    with pytest.raises(InputError, match="a and b name the same controller"):
        power(defaults=defaults, hosts={"a": {}, "b": {"address": "127.0.0.1:443"}})


def test_a_password_file_that_others_can_read_is_warned_of(tmp_path):
    host = {"wake": "ipmi", "address": "127.0.0.1", "user": "me", "password_file": "bmc"}
    (config := tmp_path / "trimtab.yaml").write_text(json.dumps({"power": {"hosts": {"a": host}}}))
    (secret := tmp_path / "bmc").write_text("s3cret")
    for mode, warnings in ((0o644, 1), (0o600, 0)):
        secret.chmod(mode)
        assert sum(str(secret) in note for note in load_config(config).notes) == warnings

"""Whatever happens, the secret reaches only the cluster."""

import pytest

from tests.support.simulated import vm
from trimtab.simulation.cluster import Token, User
from trimtab.simulation.faults import RefusedMigration

pytestmark = pytest.mark.slow

SECRET = "5ec2e7aa-1111-4222-8333-c0ffee123456"
TOKEN = {"token_id": "ops@pve!trimtab", "token_secret_env": "OPS_SECRET"}
PASSWORD = {"user": "ops@pve", "password": SECRET}


@pytest.fixture
def site(serve, monkeypatch):
    monkeypatch.setenv("OPS_SECRET", SECRET)
    monkeypatch.setenv("TRIMTAB_DEBUG", "1")
    return serve(vm(100, "a"), User("ops@pve", SECRET, tokens={"trimtab": Token(SECRET)}))


@pytest.mark.parametrize("login", [TOKEN, PASSWORD])
def test_no_output_or_stored_file_holds_a_secret(site, login, tmp_path):
    site.configure(login, state_dir="state")
    site.simulator.inject(RefusedMigration(times=1))
    results = site.spawn("drain", "a", "--yes", "--json"), site.run("snapshot"), site.run("history", "--json")
    printed = "".join(result.stdout + result.stderr for result in results)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir()).decode("latin-1")
    for text in (printed, stored):
        assert "refused" in text
        assert SECRET not in text
        assert "PVE:" not in text  # how a ticket begins


@pytest.mark.parametrize("login", [TOKEN, PASSWORD])
def test_a_refused_login_names_the_user_and_not_the_secret(site, login):
    del site.simulator.cluster.users["ops@pve"]
    site.configure(login)
    result = site.spawn("status", expect=1)
    assert "ops@pve" in result.stderr
    assert SECRET not in result.stdout + result.stderr

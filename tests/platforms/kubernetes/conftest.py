import os

import pytest

from tests.platforms.kubernetes.bed import running_bed
from tests.platforms.kubernetes.bed.control_plane import missing_programs
from tests.platforms.kubernetes.bed.operators import operators
from tests.platforms.kubernetes.doorman import running_doorman
from tests.platforms.kubernetes.moving_rig import Rig
from tests.platforms.kubernetes.relay import relaying
from trimtab.platforms.kubernetes.steering import webhook


def pytest_itemcollected(item):
    if "control_plane" in getattr(item, "fixturenames", ()):
        item.add_marker("kubernetes")
    if item.get_closest_marker("kubernetes") and missing_programs():
        item.add_marker(pytest.mark.skip("no Kubernetes programs here; `make test-kubernetes` installs them"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("KUBERNETES_TESTS_REQUIRED"):
        report.outcome, report.longrepr = "failed", f"This test may not be skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def control_plane():
    """The bed as the last test left it, for fixtures that build one cluster for several tests."""
    with running_bed() as bed:
        yield bed


@pytest.fixture
def bed(control_plane):
    control_plane.reset()
    return control_plane


@pytest.fixture
def rig(bed, tmp_path, monkeypatch):
    """A crowded machine must not make the webhook miss a pod, so it has all the time that it can get."""
    for name in ("REQUEST_SECONDS", "HANDSHAKE_SECONDS"):
        monkeypatch.setattr(webhook, name, 30)
    return Rig(bed, tmp_path, timeoutSeconds=30)


@pytest.fixture
def ops(bed):
    with operators(bed) as ops:
        yield ops


@pytest.fixture
def relay(rig):
    rig.kubeconfig = rig.folder / "relay.kubeconfig"
    with relaying(rig.bed, rig.kubeconfig) as relay:
        rig.configure()
        yield relay


@pytest.fixture
def doorman(monkeypatch, tmp_path):
    """Also hides the kubeconfig of whoever runs the tests."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    with running_doorman() as server:
        yield server

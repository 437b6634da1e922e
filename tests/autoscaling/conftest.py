import itertools

import pytest

from tests.autoscaling.policy.rig import group, policy_text
from tests.autoscaling.world import World
from tests.support.fake_platform import cluster
from trimtab.autoscaling.policy.sandbox import Sandbox


@pytest.fixture
def world(tmp_path, sandbox, caplog):
    caplog.set_level("INFO", "trimtab")
    numbers = itertools.count()

    def world(*guests, nodes=None, web=None, on="abc", queries=("A", "B"), **settings):
        """`nodes` is the rule of the group worker, and `web` that of the service."""
        services, groups = [group(rule=web)] if web else [], [group("worker", nodes)] if nodes else []
        text = policy_text(services, groups, queries) if web or nodes else None
        return World(tmp_path / str(next(numbers)), sandbox, cluster(on, *guests), text, **settings)

    return world


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox

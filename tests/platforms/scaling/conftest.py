import time
from contextlib import ExitStack

import pytest

from tests.support.stub_server import stub_server
from trimtab.app.scaling_clients import build_clients
from trimtab.config.settings import Settings


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def build(stack):
    """The components for a `scaling` section."""

    def build(clock=time, **scaling):
        components = build_clients(Settings.model_validate({"scaling": scaling}), clock)
        stack.callback(components.close)
        return components

    return build


@pytest.fixture
def serve(stack):
    return lambda answer: stack.enter_context(stub_server(answer))

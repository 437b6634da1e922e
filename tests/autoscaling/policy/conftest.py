import pytest

from tests.autoscaling.policy.rig import Rig, group, policy_text


@pytest.fixture
def rig(sandbox):
    def rig(*services, count=3, get=None, advice=None, **parts):
        """A service given as text is the rule of one named web."""
        groups = [group(rule=one) if isinstance(one, str) else one for one in services]
        return Rig(sandbox, policy_text(groups, **parts), count, get=get, advice=advice)

    return rig

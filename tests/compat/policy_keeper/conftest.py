from tests.autoscaling.conftest import sandbox, world

__all__ = ["sandbox", "world"]

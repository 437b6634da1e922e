"""Shares a property test's seeds between `make test`, `make test-slow` and `make test-thorough`."""

import pytest


def seeds(first, slow_from, thorough_from, end):
    return [
        *range(first, slow_from),
        *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(slow_from, thorough_from)),
        *(pytest.param(seed, marks=THOROUGH) for seed in range(thorough_from, end)),
    ]


THOROUGH = [pytest.mark.slow, pytest.mark.thorough]

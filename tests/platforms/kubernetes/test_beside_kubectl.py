"""A few clusters of the comparison in benchmarks/kubernetes_drains.py."""

import pytest

from benchmarks.kubernetes_drains import compare


@pytest.mark.parametrize("seed", [1, 5, 11, 600])
def test_a_drain_succeeds_where_kubectls_does_and_does_less_harm(control_plane, seed):
    comparison = compare(control_plane, seed, timeout=150)
    assert comparison.kubectl.succeeded, comparison.kubectl.said
    assert comparison.shortfalls == [], comparison.trimtab.said

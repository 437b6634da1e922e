"""Unattended runs: the loop, the reconciler, its throttles, approval, and people's requests."""

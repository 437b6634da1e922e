"""Chooses where workloads should end up, on arrays. docs/planning.md explains the method."""

"""Shared storages as nodes, and the disks on them as workloads."""

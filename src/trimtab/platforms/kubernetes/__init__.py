"""Kubernetes: pods are the workloads, and a move is an eviction."""

"""Failure headroom: whether the workloads of failed nodes could restart, and plans that keep it so."""

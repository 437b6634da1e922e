"""Unattended runs: when to plan, what to hold back, and whose approval to wait for."""

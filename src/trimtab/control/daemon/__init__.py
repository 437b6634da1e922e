"""Unattended runs: when to plan, what to hold back, and which instance acts."""

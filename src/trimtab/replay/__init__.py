"""Runs the daemon's decisions, and scaling policies, over a recorded past on a virtual clock."""

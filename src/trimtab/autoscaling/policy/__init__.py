"""Scaling policies, and what one round of a policy decides. Pure. `rounds.decide` is the way in."""

"""Runs scaling policies, and resizes services and node groups."""

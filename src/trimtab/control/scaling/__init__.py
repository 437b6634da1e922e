"""Runs scaling policies."""

"""Overload, and how much of it a placement is expected to bring."""

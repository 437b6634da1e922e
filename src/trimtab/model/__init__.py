"""Frozen values and their JSON. Imports nothing else of trimtab."""

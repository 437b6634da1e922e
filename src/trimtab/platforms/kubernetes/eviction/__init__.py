"""Evicts pods, follows their replacements, and keeps and clears our marks."""

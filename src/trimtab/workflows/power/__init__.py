"""Switching hosts off and on."""

"""Turns a snapshot and a request into a plan. Pure: no I/O, and no clock but the one passed in."""

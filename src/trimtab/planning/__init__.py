"""Turns a snapshot and a goal into a plan. Pure: no I/O, and no clock but the one passed in."""

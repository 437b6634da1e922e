"""Wiring: joins the settings, the platforms and the loops into a process."""

"""Stand-ins for outside systems. Only the command line and tests import this."""

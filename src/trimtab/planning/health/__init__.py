"""The problems that a snapshot shows."""

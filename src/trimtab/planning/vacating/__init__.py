"""Which nodes can be empty at once: for a roll, and for switching them off."""

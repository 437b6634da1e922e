"""Balancing by stalls: pressure selects sources and bars targets."""

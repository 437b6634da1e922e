"""`trimtab replay`."""

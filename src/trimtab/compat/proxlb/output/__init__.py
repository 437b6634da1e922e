"""ProxLB's JSON and tables, in each generation's shape."""

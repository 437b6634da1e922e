"""Do these workloads fit on the other nodes? Shared by failover, rolls and consolidation."""

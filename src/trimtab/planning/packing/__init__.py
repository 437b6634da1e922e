"""Do these workloads fit on the other nodes, with no other moving? For failures, rolls and consolidation."""
